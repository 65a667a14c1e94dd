#pragma once

#include <memory>

#include "backends/cuda/module.h"
#include "examples/classify/cuda_kernel.h"
#include "examples/classify/model.h"

extern "C" const unsigned long long classify_kernel_fatbin[];

namespace classify {

/// A copy of some values in a GPU's memory.
class OnGpu {
 public:
  template <class T>
  OnGpu(const tbuf::cuda::Context& context, const std::vector<T>& values) : OnGpu(context) {
    const tbuf::cuda::Current current(context);
    const std::size_t size = values.size() * sizeof(T);
    TBUF_CU(cuMemAlloc, &address_, size);
    TBUF_CU(cuMemcpyAsync, address_, tbuf::cuda::address_of(values.data()), size, nullptr);
    TBUF_CU(cuStreamSynchronize, nullptr);
  }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

  ~OnGpu() {
    const tbuf::cuda::Current current(context_, std::nothrow);
    if (address_ != 0) tbuf::cuda::driver().cuMemFree(address_);
  }

  Address address() const { return address_; }

 private:
  // Once this has run, the destructor does too.
  explicit OnGpu(const tbuf::cuda::Context& context) : context_(context) {}

  const tbuf::cuda::Context& context_;
  CUdeviceptr address_ = 0;
};

/// A runner on `cuda:N` takes this in place of the host's, and hands it device addresses and a
/// stream.
class CudaClassifier : public Model {
 public:
  static constexpr const char* backend = "cuda";

  using Model::Model;

  /// Each runner's clone has the kernel and the weights on its own GPU.
  std::unique_ptr<CudaClassifier> attach_to_context(const tbuf_context& context) const {
    auto clone = std::make_unique<CudaClassifier>(*this);
    clone->gpu_ = std::make_shared<Resident>(*this, context.ordinal);
    return clone;
  }

  std::uint64_t workspace_size(tbuf::plugin::Tensors inputs, tbuf::plugin::Tensors) const {
    return inputs[0]->shape[0] * workspace_per_image();
  }

  void enqueue(const tbuf::plugin::Call& call) const {
    const tbuf::plugin::Argument images = call.input(0);
    const tbuf::plugin::Argument labels = call.output(0);
    const auto width = static_cast<std::uint32_t>(hidden());
    KernelArguments arguments{
        .hidden = {gpu_->hidden_weights.address(), gpu_->hidden_bias.address(), pixels, width},
        .output = {gpu_->output_weights.address(), gpu_->output_bias.address(), width,
                   static_cast<std::uint32_t>(classes())},
        .shift = static_cast<std::uint32_t>(shift),
        .workspace = tbuf::cuda::address_of(call.workspace<void>()),
        .workspace_per_image = workspace_per_image()};

    const tbuf::cuda::Current current(gpu_->context);
    // Items that lie apart take a launch each.
    const std::size_t together =
        images.is_contiguous() && labels.is_contiguous() ? images.batch() : 1;
    for (std::size_t first = 0; first < images.batch(); first += together) {
      arguments.images = images.location(first).address;
      arguments.labels = labels.location(first).address;
      tbuf::cuda::launch(gpu_->kernel, together, &arguments,
                         reinterpret_cast<CUstream>(call.stream()));
    }
  }

 private:
  struct Resident {
    Resident(const CudaClassifier& model, std::uint32_t ordinal)
        : context(tbuf::cuda::Gpu(ordinal)),
          hidden_weights(context, model.hidden_weights),
          hidden_bias(context, model.hidden_bias),
          output_weights(context, model.output_weights),
          output_bias(context, model.output_bias) {}

    tbuf::cuda::Context context;
    OnGpu hidden_weights, hidden_bias, output_weights, output_bias;
    tbuf::cuda::Module module{context, classify_kernel_fatbin};
    CUfunction kernel = module.find("classify_label");
  };

  std::uint64_t workspace_per_image() const {
    return 4 * (classes() + tbuf::cuda::divide_up(hidden(), 4));
  }

  std::shared_ptr<const Resident> gpu_;
};

}  // namespace classify
