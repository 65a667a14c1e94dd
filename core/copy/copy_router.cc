#include "core/copy/copy_router.h"

#include <cstring>

#include "core/copy/byte_transfer.h"
#include "core/copy/device_conversion.h"
#include "core/copy/host_mapping.h"
#include "core/diagnostics/trace.h"
#include "core/memory/overlap.h"

namespace tbuf::detail {
namespace {

trace::Slice traced(std::string_view action, const Placement& tensor, std::uint64_t bytes) {
  return {"copy", action, tensor.desc.get_name(), *tensor.memory().device(), bytes};
}

/// The same tensor, dense and in one piece on the host, with any contents.
Placement dense_temporary(const Placement& like) {
  MemoryRef memory =
      host_temporary(*like.memory().device(), like.name(), like.geometry().data_size);
  return {like.desc.with_strides({}), {Piece{std::move(memory)}}};
}

Placement dense_wrapper(const Placement& like, const std::byte* bytes) {
  return {like.desc.with_strides({}),
          {Piece{Memory::wrap_host(bytes, like.geometry().data_size, false)}}};
}

bool same_pieces(const Placement& a, const Placement& b) {
  return std::ranges::equal(a.pieces, b.pieces, [](const Piece& x, const Piece& y) {
    return x.memory == y.memory && x.offset == y.offset;
  });
}

void copy_plainly(const Placement& from, const Placement& to, const ExecutionContext& context) {
  from.for_each_run(0, from.geometry().data_size, [&](const Span& source) {
    to.for_each_run(source.tensor_offset, source.size, [&](const Span& target) {
      move_bytes(source.part(target.tensor_offset - source.tensor_offset, target.size), target,
                 context);
    });
  });
}

void convert_item_by_item(const Placement& from, const Placement& to, const CopyOptions& options,
                          const ExecutionContext& context) {
  const bool items_differ =
      from.desc.get_quantization().axis() == 0 || to.desc.get_quantization().axis() == 0;
  Placement source = from.slice(0, 1);
  Placement target = to.slice(0, 1);
  convert::Plan plan(source.desc, target.desc, options);
  for (std::size_t i = 0; i < from.geometry().batch; ++i) {
    if (items_differ) {
      source.desc = slice_batch(from.desc, i, 1);
      target.desc = slice_batch(to.desc, i, 1);
      plan = convert::Plan(source.desc, target.desc, options);
    }
    source.pieces[0] = from.item_piece(i);
    target.pieces[0] = to.item_piece(i);
    copy_tensor(plan, source, target, options, context);
  }
}

/// Both sides are in one piece.
void convert_whole(const convert::Plan& plan, const Placement& from, const Placement& to,
                   const ExecutionContext& context) {
  const std::optional<Placement> part = filled_part(plan, from, to);
  const Placement& filled = part ? *part : to;
  // Elements that the copy leaves alone, or half a byte, must survive it.
  const bool keeps_some = from.geometry().element_num < filled.geometry().element_num ||
                          filled.geometry().element_num * filled.geometry().bits % 8 != 0;
  if (convert_on_device(plan, from, filled, keeps_some, context)) return;

  const ExecutionContext blocking = context.drained();
  const HostMapping source(from, TBUF_SPAN_READ, blocking);
  const HostMapping target(
      filled, TBUF_SPAN_WRITE | (keeps_some ? TBUF_SPAN_READ | TBUF_SPAN_SPARSE : 0), blocking);
  plan.run(source.data(), target.data());
  source.commit();
  target.commit();
}

void copy_via_gathered_source(const Placement& from, const Placement& to,
                              const CopyOptions& options, const ExecutionContext& context) {
  const ExecutionContext blocking = context.drained();
  const Placement gathered = dense_temporary(from);
  copy_tensor(from, gathered, blocking);
  copy_tensor(convert::Plan(gathered.desc, to.desc, options), gathered, to, options, blocking);
}

void copy_via_gathered_target(const Placement& from, const Placement& to,
                              const CopyOptions& options, const ExecutionContext& context) {
  const ExecutionContext blocking = context.drained();
  const Placement gathered = dense_temporary(to);
  if (from.geometry().element_num < to.geometry().element_num) copy_tensor(to, gathered, blocking);
  copy_tensor(convert::Plan(from.desc, gathered.desc, options), from, gathered, options, blocking);
  copy_tensor(gathered, to, blocking);
}

/// Whether a byte range is best moved run by run. Otherwise the conversion kernels unpack it.
bool moves_by_runs(const Placement& placement, std::uint64_t size) {
  const Geometry& layout = placement.geometry();
  return layout.dense || size == 0 || (layout.bits >= 8 && size < layout.data_size);
}

}  // namespace

std::optional<Placement> filled_part(const convert::Plan& plan, const Placement& from,
                                     const Placement& to) {
  const bool fewer = from.geometry().element_num < to.geometry().element_num;
  if (!fewer || !plan.is_itemwise()) return std::nullopt;
  return to.slice(0, from.geometry().batch);
}

void copy_tensor(const convert::Plan& plan, const Placement& from, const Placement& to,
                 const CopyOptions& options, const ExecutionContext& context) {
  if (from.geometry().element_num == 0) return;
  const trace::Slice slice =
      traced(plan.is_plain_copy() ? "copy" : "convert", to, to.geometry().data_size);
  if (overlap(from, to)) {
    if (plan.is_plain_copy() && same_pieces(from, to)) return;
    return copy_via_gathered_source(from, to, options, context);
  }
  if (plan.is_plain_copy()) return copy_plainly(from, to, context);
  if (!from.lies_apart() && !to.lies_apart()) return convert_whole(plan, from, to, context);
  if (plan.is_itemwise() && from.geometry().has_whole_items() && to.geometry().has_whole_items()) {
    return convert_item_by_item(from, to, options, context);
  }
  from.lies_apart() ? copy_via_gathered_source(from, to, options, context)
                    : copy_via_gathered_target(from, to, options, context);
}

void copy_tensor(const Placement& from, const Placement& to, const ExecutionContext& context) {
  const CopyOptions none;
  copy_tensor(convert::Plan(from.desc, to.desc, none), from, to, none, context);
}

void load_range(const Placement& from, std::uint64_t offset, std::span<std::byte> to,
                const ExecutionContext& context, std::uint32_t span_flags) {
  const trace::Slice slice = traced("copy to host", from, to.size());
  if (moves_by_runs(from, to.size()) || (span_flags != 0 && from.geometry().bits >= 8)) {
    from.for_each_run(offset, to.size(), [&](const Span& run) {
      load(run.with(span_flags), &to[run.tensor_offset - offset], context);
    });
  } else if (to.size() == from.geometry().data_size) {
    copy_tensor(from, dense_wrapper(from, to.data()), context);
  } else {
    const Placement whole = dense_temporary(from);
    copy_tensor(from, whole, context.drained());
    std::memcpy(to.data(), whole.piece_span(0).host() + offset, to.size());
  }
}

void store_range(const Placement& to, std::uint64_t offset, std::span<const std::byte> from,
                 const ExecutionContext& context) {
  const trace::Slice slice = traced("copy from host", to, from.size());
  if (moves_by_runs(to, from.size())) {
    to.for_each_run(offset, from.size(), [&](const Span& run) {
      store(run, &from[run.tensor_offset - offset], context);
    });
  } else if (from.size() == to.geometry().data_size) {
    copy_tensor(dense_wrapper(to, from.data()), to, context);
  } else {
    const ExecutionContext blocking = context.drained();
    const Placement whole = dense_temporary(to);
    copy_tensor(to, whole, blocking);
    std::memcpy(whole.piece_span(0).host() + offset, from.data(), from.size());
    copy_tensor(whole, to, blocking);
  }
}

void fill_tensor(const Placement& to, std::uint8_t value, const ExecutionContext& context) {
  const trace::Slice slice = traced("fill", to, to.geometry().data_size);
  if (!to.has_gaps())
    return to.for_each_extent([&](const Span& span) { fill(span, value, context); });
  const Placement filled = dense_temporary(to);
  fill(filled.piece_span(0), value, {});
  copy_tensor(filled, to, context.drained());
}

}  // namespace tbuf::detail
