// The op `onnxruntime`: a whole model, bound straight onto the memory of its arguments.
#include <map>

#include "ops/onnxruntime/cuda.h"
#include "ops/onnxruntime/model_caller.h"

namespace tbuf::onnxruntime {
namespace {

using plugin::fail;

/// What the op is on every device.
class ModelOp {
 public:
  static constexpr const char* name = "onnxruntime";
  static constexpr const char* version = "1";
  static constexpr std::uint32_t flags = TBUF_OP_CONTIGUOUS | TBUF_OP_ESTIMATES;

  explicit ModelOp(const plugin::FieldReader& fields) : model_(std::make_shared<Model>(fields)) {}
  explicit ModelOp(std::shared_ptr<const Model> model) : model_(std::move(model)) {}

  void describe_inputs(const plugin::TensorList& inputs) const { model_->describe_inputs(inputs); }

  void describe_optional_inputs(const plugin::TensorList& inputs) const {
    model_->describe_optional_inputs(inputs);
  }

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
    model_->describe_outputs(inputs, outputs);
  }

 protected:
  std::shared_ptr<const Model> model_;
  ModelCaller caller_{*model_};
};

class HostOp : public ModelOp {
 public:
  using ModelOp::ModelOp;

  std::unique_ptr<HostOp> attach_to_context(const tbuf_context& context) const {
    if (model_->settings().host_providers().empty()) {
      fail(ErrorCode::unsupported, "the field 'provider' asks for a GPU, and the runner is on ",
           context.device_uri, "; run it on cuda, or leave the field out");
    }
    return std::make_unique<HostOp>(model_);
  }

  const char* get_providers() const { return model_->settings().host_providers().c_str(); }

  void enqueue(const plugin::Call& call) { caller_.run(call, session_); }

 private:
  HostSession session_{model_->host_session()};
};

class CudaOp : public ModelOp {
 public:
  static constexpr const char* backend = "cuda";

  using ModelOp::ModelOp;

  /// Declines, so that the host op runs, unless a provider that was asked for is missing.
  std::unique_ptr<CudaOp> attach_to_context(const tbuf_context& context) {
    std::shared_ptr<const GpuModel> loaded = loaded_[context.ordinal].lock();
    if (!loaded) loaded_[context.ordinal] = loaded = GpuModel::load(*model_, context.ordinal);
    if (!loaded) return nullptr;
    auto clone = std::make_unique<CudaOp>(model_);
    clone->gpu_model_ = std::move(loaded);
    return clone;
  }

  const char* get_providers() const { return gpu_model_->providers.c_str(); }

  /// TensorRT's `setTensorAddress` demands this, and CUDA's provider aligns its own tensors so.
  std::uint64_t argument_alignment(std::size_t /*index*/) const { return 256; }

  void enqueue(const plugin::Call& call) {
    caller_.run(call, GpuSession(*gpu_model_, call.stream()));
  }

 private:
  std::map<std::uint32_t, std::weak_ptr<const GpuModel>> loaded_;  // The prototype's, by ordinal.
  std::shared_ptr<const GpuModel> gpu_model_;                      // A clone's.
};

}  // namespace
}  // namespace tbuf::onnxruntime

TBUF_EXPORT_OPS(tbuf::onnxruntime::HostOp, tbuf::onnxruntime::CudaOp)
