#include "core/op/argument.h"

#include "core/base/text.h"
#include "core/copy/byte_transfer.h"
#include "core/copy/copy_router.h"

namespace tbuf::detail {

Reach Reach::of(const tbuf_op_creator& creator, const DeviceRef& device) {
  const bool is_native = creator.backend != nullptr && !device->uses_host_pointers();
  return {device,
          is_native                          ? Mode::native
          : device->backend().map != nullptr ? Mode::mapped
                                             : Mode::host,
          (creator.flags & TBUF_OP_CONTIGUOUS) != 0};
}

std::optional<Staging> Reach::objection(const Placement& placement) const {
  if (placement.geometry().data_size == 0) return std::nullopt;
  const std::size_t element_size = std::max(placement.geometry().bits / 8, 1);
  for (const auto& [memory, offset] : placement.pieces) {
    if (mode == Mode::host && memory->is_plain()) {
      const auto address = reinterpret_cast<std::uintptr_t>(memory->record().host) + offset;
      if (address % element_size != 0) return Staging::unaligned;
    } else if (!memory->is_on_device() || !memory->device()->shares_addresses_with(*device)) {
      return Staging::foreign;
    } else if (mode == Mode::host &&
               (!memory->is_shared_and_cached() || memory->has_flag(TBUF_MEMORY_MIRRORED))) {
      return Staging::host_op;  // A mirror is the caller's, and a job leaves it alone.
    }
  }
  if (!placement.geometry().dense) return Staging::strided;
  if (needs_contiguous && placement.lies_apart()) return Staging::apart;
  return std::nullopt;
}

tbuf_location Reach::locate(const Span& span, const ExecutionContext& context) const {
  if (span.size == 0) return {};
  if (mode != Mode::native)
    return {reinterpret_cast<std::uintptr_t>(begin_host_access(span, context))};
  const auto [address, contiguous] = span.memory->resolve(span.offset, span.name);
  if (contiguous < span.size) {
    fail(ErrorCode::unsupported, "tensor ", quote(span.name), " takes ", span.size,
         " bytes, and only the first ", contiguous, " are contiguous for ", device->uri());
  }
  const tbuf_memory& record = *span.for_device().memory;
  return {address, record.native, record.native_offset + span.offset};
}

void Reach::finish(const Span& span, const ExecutionContext& context) const {
  if (span.size != 0 && mode != Mode::native) end_host_access(span, context);
}

Argument::Argument(Slot& slot, std::uint32_t intent, const Reach& reach, Home home)
    : slot_(slot), intent_(intent), reach_(reach), home_(std::move(home)) {
  slot.prefer(home_);
  has_two_homes_ = slot.home().device != home_.device;
}

std::optional<Staging> Argument::objection(const Placement& given) const {
  const std::optional<Staging> reason = reach_.objection(given);
  if (reason || !has_two_homes_ || given.geometry().data_size == 0) return reason;
  if (given.memory().device() == home_.device) return std::nullopt;
  return Staging::two_homes;
}

void Argument::describe(const TensorDesc& desc) {
  used_ = nullptr;
  if (!desc_ || *desc_ != desc) tensor_ = to_abi(desc_.emplace(desc));
  abi_ = {sizeof abi_, &tensor_};
}

void Argument::place(const ExecutionContext& context) {
  const bool is_input = intent_ == TBUF_SPAN_READ;
  const Placement& given = is_input ? slot_.placement() : slot_.provide(*desc_, context);
  used_ = &given;
  if (const std::optional<Staging> reason = objection(given)) {
    used_ = &scratch_.hold(*desc_, home_, context);
    if (is_input) copy_tensor(given, *used_, context);
    slot_.count_staged(given.geometry().data_size, *reason);
    reach_.device->count_staged(given.geometry().data_size);
  }
}

void Argument::locate(const ExecutionContext& context) {
  locations_.resize(used_->pieces.size());
  for (std::size_t i = 0; i < locations_.size(); ++i) {
    locations_[i] = reach_.locate(used_->piece_span(i).with(intent_), context);
  }
  abi_.location_count = locations_.size();
  abi_.locations = locations_.data();
  abi_.item_size = used_->geometry().dense_item_size();
  abi_.size = used_->geometry().data_size;
}

void Argument::finish(const ExecutionContext& context) {
  for (std::size_t i = 0; i < used_->pieces.size(); ++i) {
    reach_.finish(used_->piece_span(i).with(intent_), context);
  }
  if (intent_ == TBUF_SPAN_WRITE && used_ != &slot_.placement()) {
    copy_tensor(*used_, slot_.placement(), context);
  }
}

}  // namespace tbuf::detail
