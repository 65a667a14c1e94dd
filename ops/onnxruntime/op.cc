// The op `onnxruntime`: a whole model, bound straight onto the memory of its arguments.
#include <cstring>
#include <map>

#include "ops/onnxruntime/cuda.h"
#include "ops/onnxruntime/model.h"

namespace tbuf::onnxruntime {
namespace {

using plugin::fail;

std::size_t size_of(const plugin::Argument& argument) {
  const tbuf_tensor& tensor = argument.tensor();
  return (plugin::element_count(tensor) * plugin::dtype_bits(tensor.dtype) + 7) / 8;
}

bool has_shape(const plugin::Argument& argument) {
  const tbuf_tensor& tensor = argument.tensor();
  return std::ranges::count(std::span(tensor.shape, tensor.rank), -1) == 0;
}

void check_run(OrtStatus* status) {
  if (status == nullptr) return;
  const std::string_view message = api().GetErrorMessage(status);
  if (message.find("shape verification failed") != message.npos ||
      message.find("dimensions for output") != message.npos) {
    check(status,
          "an output does not have the shape that the model declares, so set the field "
          "'trust_shapes' to false",
          ErrorCode::invalid_argument);
  }
  check(status, "the model failed");
}

/// Runs a session on memory of one kind.
class Binding {
 public:
  Binding(const Model& model, OrtSession* session, const char* memory_name, int ordinal)
      : model_(model),
        session_(session),
        memory_(make<OrtMemoryInfo>(api().CreateMemoryInfo, memory_name, OrtDeviceAllocator,
                                    ordinal, OrtMemTypeDefault)),
        binding_(make<OrtIoBinding>(api().CreateIoBinding, session)) {}

  /// `copy(to, from, size)` moves the results that ONNX Runtime had to allocate itself.
  template <class Copy>
  void run(const plugin::Call& call, Copy copy) {
    for (std::size_t i = 0; i < call.input_count(); ++i) {
      const Port& port = model_.inputs()[i];
      check(api().BindInput(binding_.get(), port.name.c_str(), wrap(call.input(i), port).get()));
    }
    for (std::size_t i = 0; i < call.output_count(); ++i) {
      const Port& port = model_.outputs()[i];
      // A scalar may be a tensor whose rank the model leaves out, which `receive` can tell.
      check(has_shape(call.output(i)) && !port.shape.empty()
                ? api().BindOutput(binding_.get(), port.name.c_str(),
                                   wrap(call.output(i), port).get())
                : api().BindOutputToDevice(binding_.get(), port.name.c_str(), memory_.get()));
    }
    check_run(api().RunWithBinding(session_, nullptr, binding_.get()));

    const std::vector<Owned<OrtValue>> results = take_results();
    for (std::size_t i = 0; i < results.size(); ++i) {
      const auto from =
          reinterpret_cast<std::uint64_t>(ask<void*>(api().GetTensorMutableData, results[i].get()));
      if (has_shape(call.output(i)) && from == call.output(i).location(0).address) continue;
      const plugin::Argument output = receive(call, i, results[i].get());
      if (size_of(output) != 0) copy(output.location(0).address, from, size_of(output));
    }
  }

 private:
  Owned<OrtValue> wrap(const plugin::Argument& argument, const Port& port) const {
    return make<OrtValue>(api().CreateTensorWithDataAsOrtValue, memory_.get(),
                          argument.item<void>(0), size_of(argument), argument.tensor().shape,
                          argument.tensor().rank, port.type);
  }

  std::vector<Owned<OrtValue>> take_results() const {
    auto* allocator = ask<OrtAllocator*>(api().GetAllocatorWithDefaultOptions);
    OrtValue** values = nullptr;
    std::size_t count = 0;
    check(api().GetBoundOutputValues(binding_.get(), allocator, &values, &count));
    std::vector<Owned<OrtValue>> results(values, values + count);
    allocator->Free(allocator, static_cast<void*>(values));
    return results;
  }

  /// The output that is to hold this result.
  plugin::Argument receive(const plugin::Call& call, std::size_t index,
                           const OrtValue* result) const {
    const std::vector<std::int64_t> shape =
        shape_of(make<OrtTensorTypeAndShapeInfo>(api().GetTensorTypeAndShape, result).get());
    const tbuf_tensor& described = call.output(index).tensor();
    if (!std::ranges::equal(shape, std::span(described.shape, described.rank),
                            [](auto size, auto wanted) { return size == wanted || wanted < 0; })) {
      const std::string& name = model_.outputs()[index].name;
      fail(ErrorCode::invalid_argument, "the model's output '", name, "' does not have the shape ",
           "that the model declares; give the true one, of rank ", shape.size(), ", in the field '",
           name, ".shape'");
    }
    return has_shape(call.output(index)) ? call.output(index) : call.allocate_output(index, shape);
  }

  const Model& model_;
  OrtSession* session_;
  Owned<OrtMemoryInfo> memory_;
  Owned<OrtIoBinding> binding_;
};

/// What the op is on every device.
class ModelOp {
 public:
  static constexpr const char* name = "onnxruntime";
  static constexpr const char* version = "1";
  static constexpr std::uint32_t flags = TBUF_OP_CONTIGUOUS;

  explicit ModelOp(const plugin::FieldReader& fields) : model_(std::make_shared<Model>(fields)) {}
  explicit ModelOp(std::shared_ptr<const Model> model) : model_(std::move(model)) {}

  void describe_inputs(const plugin::TensorList& inputs) const { model_->describe_inputs(inputs); }

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
    model_->describe_outputs(inputs, outputs);
  }

 protected:
  std::shared_ptr<const Model> model_;
};

class HostOp : public ModelOp {
 public:
  using ModelOp::ModelOp;

  std::unique_ptr<HostOp> attach_to_context(const tbuf_context& context) const {
    if (model_->provider() == Provider::cuda || model_->provider() == Provider::tensorrt) {
      fail(ErrorCode::unsupported, "the field 'provider' asks for a GPU, and the runner is on ",
           context.device_uri, "; run it on cuda, or leave the field out");
    }
    return std::make_unique<HostOp>(model_);
  }

  void enqueue(const plugin::Call& call) {
    binding_.run(call, [](std::uint64_t to, std::uint64_t from, std::size_t size) {
      std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), size);
    });
  }

 private:
  Binding binding_{*model_, model_->host_session(), "Cpu", 0};
};

class CudaOp : public ModelOp {
 public:
  static constexpr const char* backend = "cuda";

  using ModelOp::ModelOp;

  /// Declines, so that the host op runs, unless a provider that was asked for is missing.
  std::unique_ptr<CudaOp> attach_to_context(const tbuf_context& context) const {
    if (model_->provider() == Provider::cpu) return nullptr;
    try {
      make_gpu_options(*model_, context.ordinal, 0);
    } catch (const Error&) {
      if (model_->provider() == Provider::automatic) return nullptr;
      throw;
    }
    auto clone = std::make_unique<CudaOp>(model_);
    clone->ordinal_ = context.ordinal;
    return clone;
  }

  /// TensorRT's `setTensorAddress` demands this, and CUDA's provider aligns its own tensors so.
  std::uint64_t argument_alignment(std::size_t /*index*/) const { return 256; }

  void enqueue(const plugin::Call& call) {
    const CurrentGpu gpu(ordinal_);
    const std::uint64_t stream = call.stream();
    Binding& binding = on_stream(stream).binding;
    // Binding copies the inputs that a node wants on the host, and does so outside the stream.
    gpu.synchronize(stream);
    binding.run(call, [&](std::uint64_t to, std::uint64_t from, std::size_t size) {
      gpu.copy(to, from, size, stream);
    });
  }

 private:
  struct OnStream {
    Owned<OrtSession> session;
    Binding binding;

    OnStream(const Model& model, std::uint32_t ordinal, std::uint64_t stream)
        : session(model.make_session(*make_gpu_options(model, ordinal, stream))),
          binding(model, session.get(), "Cuda", static_cast<int>(ordinal)) {}
  };

  // A session takes its stream when it is made.
  OnStream& on_stream(std::uint64_t stream) {
    return sessions_.try_emplace(stream, *model_, ordinal_, stream).first->second;
  }

  std::uint32_t ordinal_ = 0;
  std::map<std::uint64_t, OnStream> sessions_;
};

}  // namespace
}  // namespace tbuf::onnxruntime

TBUF_EXPORT_OPS(tbuf::onnxruntime::HostOp, tbuf::onnxruntime::CudaOp)
