#include "core/frame/router.h"

#include <algorithm>

#include "core/copy/byte_transfer.h"
#include "core/copy/copy_router.h"
#include "core/copy/device_conversion.h"
#include "core/copy/host_mapping.h"
#include "core/diagnostics/trace.h"
#include "core/frame/host/execute.h"
#include "core/frame/planes.h"
#include "core/frame/spare.h"
#include "core/memory/overlap.h"

namespace tbuf::frame {
namespace {

using detail::DeviceRef;
using detail::ExecutionContext;
using detail::Placement;
using detail::Span;

/// An item's numbers, and the bytes of each plane that it reads, counted from its patch's first.
struct ItemLayout {
  ItemLayout(const BatchItem& item, const Patch& patch) {
    const auto& [x, y, width, height] = item.source;
    const Rect aligned = aligned_to_chroma(patch.format, item.source);
    work = {sizeof work,
            patch.format,
            patch.color,
            {x - aligned.x, y - aligned.y, width, height},
            {item.target.x, item.target.y, item.target.width, item.target.height}};
    for (int plane = 0; plane < plane_count(patch.format); ++plane) {
      const Rect all = bytes_of(patch.format, plane, patch.pixels);
      const Rect own = bytes_of(patch.format, plane, item.source);
      const std::uint64_t pitch = work.pitches[plane] = patch.planes[plane].desc.get_strides()[0];
      offsets[plane] = (own.y - all.y) * pitch + (own.x - all.x);
      sizes[plane] = (own.height - 1) * pitch + own.width;
    }
  }

  tbuf_preprocessing_item work;
  std::array<std::uint64_t, TBUF_MAX_PLANES> offsets{};
  std::array<std::uint64_t, TBUF_MAX_PLANES> sizes{};
};

/// The host's view of a batch's memory.
class HostRoute {
 public:
  void run(const Batch& batch, const ExecutionContext& context) {
    const Placement& to = *batch.to;
    if (to.lies_apart()) {
      for (const auto& piece : to.pieces) pieces_.push_back({batch.output->item(), {piece}});
    }
    mappings_.reserve(batch.patches.size() * TBUF_MAX_PLANES + to.pieces.size());
    for (const Patch& patch : batch.patches) {
      first_mappings_.push_back(mappings_.size());
      for (const Placement& plane : patch.planes) {
        mappings_.emplace_back(plane, TBUF_SPAN_READ, context);
      }
    }
    const std::size_t first_output = mappings_.size();
    for (std::size_t i = 0; i < to.pieces.size(); ++i) {
      mappings_.emplace_back(to.lies_apart() ? pieces_[i] : to, TBUF_SPAN_WRITE, context);
    }

    for (std::size_t i = 0; i < batch.items.size(); ++i) {
      const BatchItem& item = batch.items[i];
      const ItemLayout layout(item, batch.patches[item.patch]);
      HostItem& mapped = items_.emplace_back(HostItem{layout.work});
      for (int plane = 0; plane < plane_count(layout.work.format); ++plane) {
        const std::byte* bytes = mappings_[first_mappings_[item.patch] + plane].data();
        mapped.planes[plane] = reinterpret_cast<const std::uint8_t*>(bytes) + layout.offsets[plane];
      }
      mapped.to = to.lies_apart() ? mappings_[first_output + i].data()
                                  : mappings_[first_output].data() + i * batch.output->item_pitch();
    }
    execute(batch.work, *batch.output, items_);
    for (detail::HostMapping& mapping : mappings_) mapping.commit();
  }

  void clear() {
    items_.clear();
    first_mappings_.clear();
    mappings_.clear();
    pieces_.clear();
  }

 private:
  std::vector<Placement> pieces_;
  std::vector<detail::HostMapping> mappings_;
  std::vector<std::size_t> first_mappings_;  // Of each patch.
  std::vector<HostItem> items_;
};

/// What a backend's slot is given. All of the batch's memory lies on its device.
class DeviceRoute {
 public:
  bool run(const Batch& batch, const ExecutionContext& context) {
    const Placement& to = *batch.to;
    items_.reserve(batch.items.size());
    spans_.reserve(batch.items.size() * (TBUF_MAX_PLANES + 1));
    const auto keep = [this](const Span& span, std::uint32_t flags) {
      return &spans_.emplace_back(span.with(flags).for_device());
    };
    for (std::size_t i = 0; i < batch.items.size(); ++i) {
      const Patch& patch = batch.patches[batch.items[i].patch];
      const ItemLayout layout(batch.items[i], patch);
      tbuf_preprocessing_item& item = items_.emplace_back(layout.work);
      for (int plane = 0; plane < plane_count(patch.format); ++plane) {
        const Span rows = patch.planes[plane].piece_span(0);
        item.planes[plane] = keep(rows.part(layout.offsets[plane], layout.sizes[plane]),
                                  TBUF_SPAN_READ | TBUF_SPAN_SPARSE);
      }
      const Output& output = *batch.output;
      const bool has_gaps = to.has_gaps() || output.item_span() > output.item_pitch();
      item.to =
          keep(to.lies_apart() ? to.piece_span(i)
                               : to.piece_span(0).part(i * output.item_pitch(), output.item_span()),
               TBUF_SPAN_WRITE | (has_gaps ? TBUF_SPAN_SPARSE : 0));
      list_.push_back(&item);
    }
    tbuf_preprocessing work = batch.work;
    work.item_count = list_.size();
    work.items = list_.data();
    detail::DeviceState& device = *batch.device;
    if (!device.try_call<&tbuf_backend::preprocess>(to.name(), &work, context.stream_for(device))) {
      return false;
    }
    refresh_host_copy(to, context);
    return true;
  }

  void clear() {
    list_.clear();
    items_.clear();
    spans_.clear();
  }

 private:
  std::vector<tbuf_span> spans_;
  std::vector<tbuf_preprocessing_item> items_;
  std::vector<const tbuf_preprocessing_item*> list_;
};

bool lies_on(const DeviceRef& device, const Placement& tensor) {
  return tensor.memory().is_on_device() && tensor.memory().device()->shares_addresses_with(*device);
}

template <class Predicate>
bool any_plane(const Batch& batch, Predicate holds) {
  return std::ranges::any_of(
      batch.patches, [&](const Patch& patch) { return std::ranges::any_of(patch.planes, holds); });
}

/// It is freed in the context's order, so it may go out of scope while its work is still queued.
Placement staged_on(const DeviceRef& device, const TensorDesc& desc,
                    const ExecutionContext& context) {
  device->count_staged(desc.get_storage_size());
  return Placement::allocate(desc, device, MemoryKind::device, {context.stream});
}

/// The same frames and options, into another tensor.
Batch redirected(Batch batch, const Placement& to, const CopyOptions& normalization) {
  batch.output = std::make_shared<const Output>(to.desc, batch.items.size(), normalization.mean,
                                                normalization.stddev);
  batch.to = to;
  const tbuf_preprocessing options = std::exchange(batch.work, batch.output->work());
  batch.work.filter = options.filter;
  batch.work.antialias = options.antialias;
  batch.work.order = options.order;
  std::ranges::copy(options.pad, batch.work.pad);
  return batch;
}

/// Makes plain levels in a temporary, and has a converting copy make the elements.
void run_through_levels(const Batch& batch, const ExecutionContext& context) {
  const Placement& to = *batch.to;
  const TensorDesc desc = batch.output->as_levels();
  const Placement levels =
      batch.device
          ? staged_on(batch.device, desc, context)
          : Placement{desc,
                      {{host_temporary(*to.memory().device(), to.name(), desc.get_data_size())}}};
  run_batch(redirected(batch, levels, {}), context);
  const CopyOptions& options = batch.output->normalization();
  copy_tensor(plan_copy(levels, to, options), levels, to, options, context);
}

/// Brings to the device what lies elsewhere. It is false if the backend declines.
bool run_on_device(const Batch& batch, const ExecutionContext& context) {
  const auto is_elsewhere = [&](const Placement& tensor) { return !lies_on(batch.device, tensor); };
  const Placement& to = *batch.to;
  if (!is_elsewhere(to) && !any_plane(batch, is_elsewhere)) {
    return Spare<DeviceRoute>()->run(batch, context);
  }
  Batch moved = is_elsewhere(to)
                    ? redirected(batch, staged_on(batch.device, to.desc.with_strides({}), context),
                                 batch.output->normalization())
                    : batch;
  for (Patch& patch : moved.patches) {
    for (Placement& plane : patch.planes) {
      if (!is_elsewhere(plane)) continue;
      Placement uploaded = staged_on(batch.device, plane.desc.with_strides({}), context);
      copy_tensor(plane, uploaded, context);
      plane = std::move(uploaded);
    }
  }
  if (!Spare<DeviceRoute>()->run(moved, context)) return false;
  if (is_elsewhere(to)) copy_tensor(*moved.to, to, context);
  return true;
}

}  // namespace

void run_batch(const Batch& batch, const ExecutionContext& context) {
  // A temporary is freed in its own device's order, which another device's stream ignores.
  if (context.stream && !(batch.device && context.queues_on(*batch.device))) {
    return run_batch(batch, context.drained());
  }
  const Placement& to = *batch.to;
  if (!batch.output->has_table() || (to.lies_apart() && !batch.output->has_batch_first()) ||
      any_plane(batch, [&](const Placement& plane) { return overlap(plane, to); })) {
    return run_through_levels(batch, context);
  }
  const detail::trace::Slice slice("copy", "preprocess", to.desc.get_name(), *to.memory().device(),
                                   to.geometry().data_size);
  if (batch.device && run_on_device(batch, context)) return;
  const ExecutionContext blocking = context.drained();
  Spare<HostRoute>()->run(batch, blocking);
}

}  // namespace tbuf::frame
