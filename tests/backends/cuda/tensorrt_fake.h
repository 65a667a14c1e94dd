// The calls of TensorRT's engine and context that <tbuf/interop/tensorrt.hpp> makes, as
// NvInferRuntime.h documents them. It is no evidence about TensorRT itself.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace fake_tensorrt {

// clang-format off
enum class DataType { kFLOAT, kHALF, kINT8, kINT32, kBOOL, kUINT8, kFP8, kBF16, kINT64, kINT4, kFP4 };
enum class TensorFormat { kLINEAR, kCHW2, kHWC8, kCHW4, kCHW16, kCHW32, kDHWC8, kCDHW32, kHWC,
                          kDLA_LINEAR, kDLA_HWC4, kHWC16, kDHWC };
// clang-format on
enum class TensorIOMode { kNONE, kINPUT, kOUTPUT };
enum class TensorLocation { kDEVICE, kHOST };

struct Dims {
  std::int32_t nbDims;
  std::int64_t d[8];
};

struct Tensor {
  std::string name;
  TensorIOMode mode;
  Dims dims;
  DataType type = DataType::kFLOAT;
  std::vector<TensorFormat> formats{TensorFormat::kLINEAR};  ///< One for each profile.
  TensorLocation location = TensorLocation::kDEVICE;
  /// An output has the shape of this input, or the values of one on the host. With no name, its
  /// dynamic sizes depend on the data.
  std::string follows{};
};

struct Engine {
  std::vector<Tensor> tensors;

  Tensor find(const std::string& name) const {
    const auto found = std::ranges::find(tensors, name, &Tensor::name);
    return found != tensors.end() ? *found : Tensor{name, TensorIOMode::kNONE, {-1}};
  }

  std::int32_t getNbIOTensors() const { return static_cast<std::int32_t>(tensors.size()); }
  const char* getIOTensorName(std::int32_t index) const { return tensors.at(index).name.c_str(); }
  TensorIOMode getTensorIOMode(const char* name) const { return find(name).mode; }
  Dims getTensorShape(const char* name) const { return find(name).dims; }
  DataType getTensorDataType(const char* name) const { return find(name).type; }
  TensorLocation getTensorLocation(const char* name) const { return find(name).location; }
  TensorFormat getTensorFormat(const char* name, std::int32_t profile) const {
    return find(name).formats.at(profile);
  }
};

struct Context {
  static constexpr std::int64_t largest_size = 64;  ///< The profile's limit for a dynamic size.
  static constexpr std::int64_t largest_output = 400;

  const Engine& engine;
  std::int32_t profile = 0;
  std::map<std::string, Dims> shapes{};
  std::map<std::string, void*> addresses{};

  const Engine& getEngine() const { return engine; }
  std::int32_t getOptimizationProfile() const { return profile; }
  std::int64_t getMaxOutputSize(const char* /*name*/) const { return largest_output; }

  Dims getTensorShape(const char* name) const {
    Tensor tensor = engine.find(name);
    if (tensor.follows.empty()) return shapes.contains(name) ? shapes.at(name) : tensor.dims;
    if (engine.find(tensor.follows).location == TensorLocation::kDEVICE) {
      return getTensorShape(tensor.follows.c_str());
    }
    if (addresses.contains(tensor.follows)) {
      const auto* const values = static_cast<const std::int64_t*>(addresses.at(tensor.follows));
      std::copy_n(values, tensor.dims.nbDims, tensor.dims.d);
    }
    return tensor.dims;
  }

  bool setInputShape(const char* name, const Dims& dims) {
    const Tensor tensor = engine.find(name);
    const auto fits = [](std::int64_t size, std::int64_t built) {
      return built == -1 ? size <= largest_size : size == built;
    };
    const bool is_valid = tensor.mode == TensorIOMode::kINPUT &&
                          std::equal(dims.d, dims.d + dims.nbDims, tensor.dims.d,
                                     tensor.dims.d + tensor.dims.nbDims, fits);
    if (is_valid) shapes[name] = dims;
    return is_valid;
  }

  bool setTensorAddress(const char* name, void* data) {
    const bool is_valid = engine.find(name).mode != TensorIOMode::kNONE &&
                          reinterpret_cast<std::uintptr_t>(data) % 256 == 0;
    if (is_valid) addresses[name] = data;
    return is_valid;
  }
};

}  // namespace fake_tensorrt
