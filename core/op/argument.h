#pragma once

#include "core/op/abi_tensor.h"
#include "core/op/scratch.h"
#include "core/op/slot.h"

namespace tbuf::detail {

/// What an op's clone can reach.
struct Reach {
  enum class Mode {
    host,    ///< Pointers into host memory.
    mapped,  ///< Pointers into the device's side of a simulated device.
    native,  ///< The device's addresses.
  };

  static Reach of(const tbuf_op_creator& creator, const DeviceRef& device);

  MemoryKind kind() const { return mode == Mode::host ? MemoryKind::host : MemoryKind::device; }

  /// Why the op cannot use a tensor where it lies, if so.
  std::optional<Staging> objection(const Placement& placement) const;

  /// `span` has its intent. `finish` follows once the op has been called.
  tbuf_location locate(const Span& span, const ExecutionContext& context) const;
  void finish(const Span& span, const ExecutionContext& context) const;

  DeviceRef device;
  Mode mode;
  bool needs_contiguous;
};

/// One input or output of an op, brought within its reach: in place, or through scratch memory.
class Argument {
 public:
  /// `intent` is TBUF_SPAN_READ or TBUF_SPAN_WRITE.
  Argument(Slot& slot, std::uint32_t intent, const Reach& reach, Home home);

  Slot& slot() const { return slot_; }
  const tbuf_argument* abi() const { return &abi_; }

  /// Gives it a dense description and, for now, no location.
  void describe(const TensorDesc& desc);
  bool is_placed() const { return used_ != nullptr; }

  /// These three come in order, round the op's call. For a host op the context is drained after the
  /// first.
  void place(const ExecutionContext& context);
  void locate(const ExecutionContext& context);
  void finish(const ExecutionContext& context);

 private:
  std::optional<Staging> objection(const Placement& given) const;

  Slot& slot_;
  const std::uint32_t intent_;
  const Reach& reach_;
  const Home home_;
  bool has_two_homes_;  // An earlier step had the tensor put elsewhere.
  Scratch scratch_;
  const Placement* used_ = nullptr;
  std::optional<TensorDesc> desc_;
  tbuf_tensor tensor_{};
  std::vector<tbuf_location> locations_;
  tbuf_argument abi_{};
};

}  // namespace tbuf::detail
