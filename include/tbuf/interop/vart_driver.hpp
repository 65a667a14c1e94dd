// Drives a vart::Runner as an op. <tbuf/interop/vart.hpp> and the op `vart` are built on it.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vart/runner.hpp>
#include <vector>
#include <xir/tensor/tensor.hpp>

#include "tbuf/abi/op_adapter.h"
#include "tbuf/interop/vart_registers.hpp"

namespace tbuf::detail {

/// The dtype's kind in XIR, which has no bool, bfloat16 or float8.
inline xir::DataType::Type xir_kind(tbuf_dtype dtype, bool is_fixed_point) {
  const std::string_view name = plugin::dtype_name(dtype);
  if (name.starts_with("int")) return is_fixed_point ? xir::DataType::XINT : xir::DataType::INT;
  if (name.starts_with("uint")) return is_fixed_point ? xir::DataType::XUINT : xir::DataType::UINT;
  const bool is_ieee = dtype == TBUF_FLOAT16 || dtype == TBUF_FLOAT32 || dtype == TBUF_FLOAT64;
  return is_ieee ? xir::DataType::FLOAT : xir::DataType::UNKNOWN;
}

inline tbuf_dtype dtype_from_xir(const xir::Tensor& tensor) {
  const xir::DataType& type = tensor.get_data_type();
  for (tbuf_dtype dtype = TBUF_BOOLEAN; plugin::dtype_name(dtype) != nullptr; ++dtype) {
    if (type.type != xir::DataType::UNKNOWN && type.bit_width == plugin::dtype_bits(dtype) &&
        (type.type == xir_kind(dtype, false) || type.type == xir_kind(dtype, true))) {
      return dtype;
    }
  }
  plugin::fail(ErrorCode::unsupported, "tensor '", tensor.get_name(), "' is ", type.to_string(),
               ", which is no dtype of tensorbuf");
}

/// A float tensor can carry the attribute too, and it then describes no stored value.
inline bool has_fix_point(const xir::Tensor& tensor) {
  return tensor.has_attr("fix_point") && tensor.get_data_type().type != xir::DataType::FLOAT;
}

/// One runner, for any number of clones. Its jobs run one at a time.
class VartDriver {
 public:
  /// Without the runner's `subgraph`, it gets only host pointers.
  explicit VartDriver(std::shared_ptr<vart::Runner> runner, const xir::Subgraph* subgraph = nullptr)
      : runner_(std::move(runner)) {
    if (subgraph != nullptr) registers_ = find_dpu_registers(*runner_, *subgraph);
    const char* layout =
        runner_->get_tensor_format() == vart::Runner::TensorFormat::NHWC ? "NHWC" : "NCHW";
    for (const xir::Tensor* tensor : runner_->get_input_tensors()) {
      inputs_.emplace_back(*tensor, layout);
    }
    for (const xir::Tensor* tensor : runner_->get_output_tensors()) {
      outputs_.emplace_back(*tensor, layout);
    }
    if (inputs_.empty()) plugin::fail(ErrorCode::unsupported, "the VART runner has no input");
    for (const std::vector<Port>* ports : {&inputs_, &outputs_}) {
      for (const Port& port : *ports) {
        if (port.model.shape[0] == batch()) continue;
        plugin::fail(ErrorCode::unsupported, "the VART runner's '", port.name, "' has a batch of ",
                     port.model.shape[0], ", and its first input one of ", batch());
      }
    }
  }

  const std::optional<DpuRegisters>& registers() const { return registers_; }

  void describe_inputs(const plugin::TensorList& list) const {
    for (const Port& port : inputs_) list.add(port.describe(batch()));
  }

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& list) const {
    if (inputs.size() != inputs_.size()) {
      plugin::fail(ErrorCode::invalid_argument, "the VART runner takes ", inputs_.size(),
                   " inputs, and was given ", inputs.size());
    }
    for (std::size_t i = 0; i < inputs.size(); ++i)
      inputs_[i].check(*inputs[i], inputs[0]->shape[0]);
    for (const Port& port : outputs_) list.add(port.describe(inputs[0]->shape[0]));
  }

  /// A batch that is larger than the runner's takes several of its jobs. `location` says what
  /// kind of addresses the call has.
  void enqueue(const plugin::Call& call, vart::TensorBuffer::location_t location) {
    const std::lock_guard lock(mutex_);
    const std::size_t total = call.input(0).batch();
    for (std::size_t first = 0; first < total; first += batch()) {
      const std::size_t count = std::min<std::size_t>(batch(), total - first);
      std::vector<std::unique_ptr<Items>> owned;
      const auto lend = [&](const Port& port, const plugin::Argument& argument) {
        owned.push_back(std::make_unique<Items>(port.with_batch(count), argument, first, location));
        return owned.back().get();
      };
      std::vector<vart::TensorBuffer*> inputs;
      std::vector<vart::TensorBuffer*> outputs;
      inputs.reserve(inputs_.size());
      outputs.reserve(outputs_.size());
      for (const Port& port : inputs_) inputs.push_back(lend(port, call.input(inputs.size())));
      for (const Port& port : outputs_) outputs.push_back(lend(port, call.output(outputs.size())));

      auto [job, status] = runner_->execute_async(inputs, outputs);
      if (status == 0) status = runner_->wait(static_cast<int>(job), -1);
      if (status != 0) {
        plugin::fail(ErrorCode::device, "the VART runner failed with status ", status,
                     "; its log has the reason");
      }
    }
  }

 private:
  struct Port {
    const xir::Tensor* tensor;
    std::string name;
    tbuf_tensor model;

    Port(const xir::Tensor& given, const char* layout)
        : tensor(&given),
          name(given.get_name()),
          model(plugin::make_tensor(dtype_from_xir(given), {})) {
      const std::vector<std::int32_t> shape = given.get_shape();
      if (shape.empty() || shape.size() > TBUF_MAX_RANK || shape[0] < 1) {
        plugin::fail(ErrorCode::unsupported, "the VART runner's '", name,
                     "' needs a batch, and a rank up to ", TBUF_MAX_RANK);
      }
      model.rank = static_cast<std::uint32_t>(shape.size());
      std::ranges::copy(shape, model.shape);
      if (model.rank == 4) model.layout = layout;
      if (has_fix_point(given)) {
        model.quantization = TBUF_QUANTIZATION_FIX_POINT;
        model.fix_point = given.get_attr<int>("fix_point");
      }
    }

    tbuf_tensor describe(std::int64_t batch) const {
      tbuf_tensor described = model;
      described.name = name.c_str();
      described.shape[0] = batch;
      return described;
    }

    /// A tensor that says nothing of its layout or its scale is taken to have the runner's.
    void check(const tbuf_tensor& given, std::int64_t batch) const {
      const tbuf_tensor wanted = describe(batch);
      const bool fits =
          given.dtype == model.dtype && given.format == 0 && given.rank == model.rank &&
          std::equal(
              given.shape, given.shape + given.rank, wanted.shape,
              [](auto size, auto other) { return size == other || size < 0 || other < 0; }) &&
          (*given.layout == '\0' || *model.layout == '\0' ||
           std::string_view(given.layout) == model.layout) &&
          (given.quantization == TBUF_QUANTIZATION_NONE ||
           (given.quantization == model.quantization && given.fix_point == model.fix_point));
      if (!fits) {
        plugin::fail(ErrorCode::invalid_argument, "the VART runner's input '", name, "' takes ",
                     to_string(wanted), ", and '", given.name, "' is ", to_string(given),
                     "; convert it with copy_tensor_buffer");
      }
    }

    std::unique_ptr<xir::Tensor> with_batch(std::size_t count) const {
      std::vector<std::int32_t> shape = tensor->get_shape();
      shape[0] = static_cast<std::int32_t>(count);
      std::unique_ptr<xir::Tensor> part = xir::Tensor::create(name, shape, tensor->get_data_type());
      part->set_attrs(tensor->get_attrs());
      return part;
    }
  };

  /// Some batch items of an argument, where they lie.
  class Items final : public vart::TensorBuffer {
   public:
    Items(std::unique_ptr<xir::Tensor> tensor, const plugin::Argument& argument, std::size_t first,
          location_t location)
        : TensorBuffer(tensor.get()),
          own_tensor_(std::move(tensor)),
          argument_(argument),
          first_(first),
          location_(location) {}

    location_t get_location() const override { return location_; }

    std::pair<std::uint64_t, std::size_t> data(const std::vector<std::int32_t> index) override {
      return location_ == location_t::HOST_VIRT ? find(index) : Bytes();
    }
    std::pair<std::uint64_t, std::size_t> data_phy(const std::vector<std::int32_t> index) override {
      return location_ == location_t::HOST_VIRT ? Bytes() : find(index);
    }

   private:
    using Bytes = std::pair<std::uint64_t, std::size_t>;

    Bytes find(const std::vector<std::int32_t>& index) const {
      const tbuf_tensor& tensor = argument_.tensor();
      std::size_t element = 0;
      for (std::size_t axis = 1; axis < index.size(); ++axis) {
        element = element * tensor.shape[axis] + index[axis];
      }
      const std::size_t offset = element * plugin::dtype_bits(tensor.dtype) / 8;
      return {argument_.location(first_ + (index.empty() ? 0 : index[0])).address + offset,
              argument_.item_size() - offset};
    }

    std::unique_ptr<xir::Tensor> own_tensor_;
    plugin::Argument argument_;
    std::size_t first_;
    location_t location_;
  };

  static std::string to_string(const tbuf_tensor& tensor) {
    std::string text = plugin::concat(plugin::dtype_name(tensor.dtype), " [");
    for (std::uint32_t axis = 0; axis < tensor.rank; ++axis) {
      text += plugin::concat(axis == 0 ? "" : ", ", tensor.shape[axis]);
    }
    text += plugin::concat("]", *tensor.layout != '\0' ? " " : "", tensor.layout);
    if (tensor.quantization == TBUF_QUANTIZATION_AFFINE) text += ", affine";
    if (tensor.quantization != TBUF_QUANTIZATION_FIX_POINT) return text;
    return plugin::concat(text, ", fix_point ", tensor.fix_point);
  }

  std::int64_t batch() const { return inputs_[0].model.shape[0]; }

  std::shared_ptr<vart::Runner> runner_;
  std::optional<DpuRegisters> registers_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::mutex mutex_;
};

/// The members that every op over a driver has.
class VartOp {
 public:
  static constexpr const char* version = "1";

  VartOp(std::shared_ptr<VartDriver> driver, DpuAddresses wanted)
      : driver_(std::move(driver)), addresses_(wanted) {}

  void describe_inputs(const plugin::TensorList& inputs) const { driver_->describe_inputs(inputs); }
  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
    driver_->describe_outputs(inputs, outputs);
  }
  bool takes_device_addresses() const { return addresses_ == DpuAddresses::physical; }
  void place_in_block(std::size_t index, tbuf_block& block) const {
    if (addresses_ == DpuAddresses::host) return;
    const tbuf_block& place = driver_->registers()->blocks.at(index);
    block.id = place.id;
    block.size = place.size;
    block.offset = place.offset;
  }
  void enqueue(const plugin::Call& call) {
    driver_->enqueue(call, addresses_ == DpuAddresses::host
                               ? vart::TensorBuffer::location_t::HOST_VIRT
                               : driver_->registers()->location);
  }

 protected:
  /// A clone calls this once, to turn the addresses that were wanted into those that it gets.
  void settle_addresses(const tbuf_context& context) {
    if (!driver_->registers() || !can_give(addresses_, context)) addresses_ = DpuAddresses::host;
  }

  std::shared_ptr<VartDriver> driver_;
  DpuAddresses addresses_;
};

}  // namespace tbuf::detail
