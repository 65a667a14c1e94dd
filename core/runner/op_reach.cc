#include "core/runner/op_reach.h"

#include "core/base/text.h"

namespace tbuf::detail {
namespace {

OpReach::Position position_of(const Span& span, OpReach::Mode mode) {
  if (mode == OpReach::Mode::host) return {0, reinterpret_cast<std::uintptr_t>(span.host())};
  const Memory& memory = *span.memory;
  if (memory.has_flag(TBUF_MEMORY_NO_ADDRESS)) {
    return {memory.record().native, memory.record().native_offset + span.offset};
  }
  return {0, memory.resolve(span.offset, span.name).first};
}

}  // namespace

OpReach OpReach::of(OpInstance& clone, const DeviceRef& device) {
  const tbuf_op_creator& creator = clone.creator();
  std::int32_t takes_addresses = 0;
  clone.call<&tbuf_op_creator::takes_device_addresses>(&takes_addresses);
  const bool is_native =
      (creator.backend != nullptr || takes_addresses != 0) && !device->uses_host_pointers();
  return {device,
          is_native                          ? Mode::native
          : device->backend().map != nullptr ? Mode::mapped
                                             : Mode::host,
          is_native && creator.backend != nullptr, (creator.flags & TBUF_OP_CONTIGUOUS) != 0,
          (creator.flags & TBUF_OP_STRIDED) != 0};
}

std::optional<Staging> OpReach::objection(const Placement& placement,
                                          std::uint64_t alignment) const {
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
    } else if (mode == Mode::native && device->has_addresses() &&
               memory->has_flag(TBUF_MEMORY_NO_ADDRESS)) {
      return Staging::no_address;
    }
  }
  const bool follows_strides =
      takes_strides && placement.geometry().bits >= 8 && placement.geometry().vector_axis < 0;
  if (!placement.is_dense() && !follows_strides) return Staging::strided;
  if (needs_contiguous && placement.lies_apart()) return Staging::apart;
  for (std::size_t i = 0; alignment > 1 && i < placement.pieces.size(); ++i) {
    if (position_of(placement.piece_span(i), mode).number % alignment != 0) {
      return Staging::op_alignment;
    }
  }
  return std::nullopt;
}

std::vector<OpReach::Position> OpReach::block_starts(const Placement& placement,
                                                     std::uint64_t offset) const {
  std::vector<Position> starts;
  if (placement.geometry().data_size == 0) return starts;
  for (std::size_t item = 0; item < placement.geometry().batch; ++item) {
    const Piece piece = placement.item_piece(item);
    starts.push_back(position_of({piece.memory.get(), piece.offset, 1, placement.name()}, mode));
    starts.back().number -= offset;
  }
  return starts;
}

Span OpReach::span_of(const Placement& placement, std::size_t piece, std::uint32_t intent) {
  if (placement.is_dense() || placement.memory().is_plain() ||
      placement.geometry().data_size == 0) {
    return placement.piece_span(piece).with(intent);
  }
  const Span span = placement.piece_elements(piece).cover(intent);
  // Gaps that are written back must be fetched first.
  return span.is_sparse() ? span.with(TBUF_SPAN_READ) : span;
}

tbuf_location OpReach::locate(const Span& span, const ExecutionContext& context,
                              std::vector<HostAccess>& accesses) const {
  if (span.size == 0) return {};
  if (mode != Mode::native) {
    return {reinterpret_cast<std::uintptr_t>(accesses.emplace_back(span, context).data())};
  }
  const tbuf_memory& record = *span.for_device().memory;
  if (!device->has_addresses() && span.memory->has_flag(TBUF_MEMORY_NO_ADDRESS)) {
    return {0, record.native, record.native_offset + span.offset};
  }
  const auto [address, contiguous] = span.memory->resolve(span.offset, span.name);
  if (contiguous < span.size) {
    fail(ErrorCode::unsupported, "tensor ", quote(span.name), " takes ", span.size,
         " bytes, and only the first ", contiguous, " are contiguous for ", device->uri());
  }
  return {address, record.native, record.native_offset + span.offset};
}

}  // namespace tbuf::detail
