// A stand-in for a GPU build of ONNX Runtime, over the CPU build that REAL_ONNXRUNTIME names.
//
// It offers the CUDA and TensorRT providers, and insists on device memory. Values travel through
// the CUDA double, and the real library computes them. It prints each provider that a session gets,
// and its options. It checks our calls, and is no evidence about NVIDIA's providers.
#include <cuda.h>
#include <dlfcn.h>

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
#include <onnxruntime_c_api.h>
#pragma GCC visibility pop

struct OrtCUDAProviderOptionsV2 {
  std::map<std::string, std::string> values;
};
struct OrtTensorRTProviderOptionsV2 : OrtCUDAProviderOptionsV2 {};

namespace {

const OrtApiBase* real_base;
const OrtApi* real;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "the stand-in for ONNX Runtime expected %s\n", what);
  std::abort();
}

void must(OrtStatus* status) { require(status == nullptr, "the real library to succeed"); }

void copy(const void* to, const void* from, std::size_t size) {
  require(size == 0 || (cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(to),
                                      reinterpret_cast<CUdeviceptr>(from), size, nullptr) == 0 &&
                        cuStreamSynchronize(nullptr) == 0),
          "a copy to succeed");
}

/// A tensor of float32 or int64.
struct Tensor {
  void* data = nullptr;
  std::vector<std::int64_t> shape;
  ONNXTensorElementDataType type{};
  std::size_t size = 0;

  explicit Tensor(const OrtValue* value) {
    OrtTensorTypeAndShapeInfo* info = nullptr;
    must(real->GetTensorTypeAndShape(value, &info));
    must(real->GetDimensionsCount(info, &size));
    shape.resize(size);
    must(real->GetDimensions(info, shape.data(), shape.size()));
    must(real->GetTensorElementType(info, &type));
    must(real->GetTensorShapeElementCount(info, &size));
    size *= type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 ? 8 : 4;
    real->ReleaseTensorTypeAndShapeInfo(info);
    must(real->GetTensorMutableData(const_cast<OrtValue*>(value), &data));
  }
};

const OrtMemoryInfo* host_memory() {
  OrtAllocator* allocator = nullptr;
  must(real->GetAllocatorWithDefaultOptions(&allocator));
  return allocator->Info(allocator);
}

/// The same tensor at another address.
OrtValue* moved(const Tensor& like, void* data) {
  OrtValue* value = nullptr;
  must(real->CreateTensorWithDataAsOrtValue(host_memory(), data, like.size, like.shape.data(),
                                            like.shape.size(), like.type, &value));
  return value;
}

void* on_device(void* pointer) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* result = &type;
  cuPointerGetAttributes(1, &attribute, &result, reinterpret_cast<CUdeviceptr>(pointer));
  require(type == CU_MEMORYTYPE_DEVICE, "device memory");
  require(reinterpret_cast<std::uintptr_t>(pointer) % 256 == 0, "TensorRT's alignment of 256");
  return pointer;
}

// One job for each process is all that the tests run.
std::list<std::vector<char>> host_inputs;
std::vector<void*> device_outputs;  ///< Null for one that is to be allocated.
std::map<const OrtValue*, CUdeviceptr> allocations;

OrtStatus* bind_input(OrtIoBinding* binding, const char* name, const OrtValue* value) noexcept {
  const Tensor tensor(value);
  char* bytes = host_inputs.emplace_back(tensor.size).data();
  copy(bytes, on_device(tensor.data), tensor.size);
  OrtValue* on_host = moved(tensor, bytes);
  OrtStatus* status = real->BindInput(binding, name, on_host);
  real->ReleaseValue(on_host);
  return status;
}

OrtStatus* bind_output(OrtIoBinding* binding, const char* name, const OrtValue* value) noexcept {
  device_outputs.push_back(value != nullptr ? on_device(Tensor(value).data) : nullptr);
  return real->BindOutputToDevice(binding, name, host_memory());
}

OrtStatus* get_outputs(const OrtIoBinding* binding, OrtAllocator* allocator, OrtValue*** values,
                       std::size_t* count) noexcept {
  must(real->GetBoundOutputValues(binding, allocator, values, count));
  for (std::size_t i = 0; i < *count; ++i) {
    const Tensor result((*values)[i]);
    auto* address = reinterpret_cast<CUdeviceptr*>(&device_outputs.at(i));
    const bool is_new = *address == 0;
    require(!is_new || cuMemAlloc(address, result.size) == 0, "room on the GPU");
    copy(device_outputs[i], result.data, result.size);
    real->ReleaseValue(std::exchange((*values)[i], moved(result, device_outputs[i])));
    if (is_new) allocations[(*values)[i]] = *address;
  }
  return nullptr;
}

template <class Options>
struct Provider {
  static OrtStatus* create(Options** options) noexcept {
    *options = new (std::nothrow) Options;
    return nullptr;
  }
  static void release(Options* options) { delete options; }

  static OrtStatus* update(Options* options, const char* const* keys, const char* const* values,
                           std::size_t count) noexcept {
    for (std::size_t i = 0; i < count; ++i) options->values[keys[i]] = values[i];
    return nullptr;
  }

  static OrtStatus* append(OrtSessionOptions* /*session*/, const Options* options) noexcept {
    std::printf("%s on GPU %s\n",
                std::is_same_v<Options, OrtCUDAProviderOptionsV2> ? "CUDA" : "TensorRT",
                options->values.at("device_id").c_str());
    for (const auto& [key, value] : options->values) {
      std::printf("  %s=%s\n", key.c_str(), value.c_str());
    }
    return nullptr;
  }
};

void add_providers(OrtApi& api) {
  api.GetAvailableProviders = [](char*** names, int* count) noexcept -> OrtStatus* {
    static std::string cuda = "CUDAExecutionProvider";
    static std::string tensorrt = "TensorrtExecutionProvider";
    static std::vector all{tensorrt.data(), cuda.data()};
    *names = all.data();
    *count = static_cast<int>(all.size());
    return nullptr;
  };
  api.ReleaseAvailableProviders = [](char**, int) noexcept -> OrtStatus* { return nullptr; };

  using Cuda = Provider<OrtCUDAProviderOptionsV2>;
  api.CreateCUDAProviderOptions = Cuda::create;
  api.ReleaseCUDAProviderOptions = Cuda::release;
  api.UpdateCUDAProviderOptions = Cuda::update;
  api.SessionOptionsAppendExecutionProvider_CUDA_V2 = Cuda::append;

  using TensorRt = Provider<OrtTensorRTProviderOptionsV2>;
  api.CreateTensorRTProviderOptions = TensorRt::create;
  api.ReleaseTensorRTProviderOptions = TensorRt::release;
  api.UpdateTensorRTProviderOptions = TensorRt::update;
  api.SessionOptionsAppendExecutionProvider_TensorRT_V2 = TensorRt::append;
}

const OrtApi* get_api(std::uint32_t version) noexcept {
  require(version == 16, "version 16 of the API");
  static OrtApi api;
  real = real_base->GetApi(version);
  std::memcpy(static_cast<void*>(&api), real, offsetof(OrtApi, KernelContext_GetResource));
  add_providers(api);
  api.BindInput = bind_input;
  api.BindOutput = bind_output;
  api.BindOutputToDevice = [](OrtIoBinding* binding, const char* name,
                              const OrtMemoryInfo* memory) noexcept {
    const char* kind = nullptr;
    must(real->MemoryInfoGetName(memory, &kind));
    require(std::string(kind) == "Cuda", "an output in the GPU's memory");
    return bind_output(binding, name, nullptr);
  };
  api.GetBoundOutputValues = get_outputs;
  api.ReleaseValue = [](OrtValue* value) {
    if (const auto owned = allocations.extract(value)) cuMemFree(owned.mapped());
    real->ReleaseValue(value);
  };
  return &api;
}

}  // namespace

const OrtApiBase* OrtGetApiBase() noexcept {
  void* library = ::dlopen(std::getenv("REAL_ONNXRUNTIME"), RTLD_NOW | RTLD_LOCAL);
  real_base = reinterpret_cast<decltype(&OrtGetApiBase)>(::dlsym(library, "OrtGetApiBase"))();
  static const OrtApiBase base{get_api, []() noexcept {
                                 const char* claimed = std::getenv("CLAIMED_VERSION");
                                 return claimed != nullptr ? claimed
                                                           : real_base->GetVersionString();
                               }};
  return &base;
}
