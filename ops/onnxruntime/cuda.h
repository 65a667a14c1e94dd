// Running on a GPU: ONNX Runtime's providers, and the calls of the CUDA driver that they lack.
#pragma once

#include <cstdint>

#include "ops/onnxruntime/model.h"
#include "ops/onnxruntime/session.h"

namespace tbuf::onnxruntime {

/// A model that is loaded on one GPU, for all the runners there.
struct GpuModel {
  /// Returns null if the settings prefer the host, or allow it and no GPU provider can start.
  static std::shared_ptr<const GpuModel> load(const Model& model, std::uint32_t ordinal);

  std::uint32_t ordinal;
  std::string providers;  ///< Their names, joined by commas.
  Owned<OrtMemoryInfo> memory;
  Owned<OrtSession> session;
};

/// Makes a GPU current for a scope. ONNX Runtime would leave it so, on a thread that is the user's.
class CurrentGpu {
 public:
  explicit CurrentGpu(std::uint32_t ordinal);
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();
};

/// ONNX Runtime works on streams of its own, and returns when complete. So this waits for the job's
/// stream as it is made.
class GpuSession final : public Session {
 public:
  GpuSession(const GpuModel& model, std::uint64_t stream);

  const OrtMemoryInfo* memory() const override { return model_.memory.get(); }
  Owned<OrtStatus> run(const ValueList& inputs, ValueList& outputs) const override;
  void copy(std::uint64_t to, std::uint64_t from, std::size_t size) const override;
  bool blames_device(std::string_view message) const override;

 private:
  const GpuModel& model_;
  const CurrentGpu current_;
  void* const stream_;
};

}  // namespace tbuf::onnxruntime
