// The public copies: each checks its arguments, and then either waits and runs, or queues.
#include "core/base/text.h"
#include "core/buffer/buffer_state.h"
#include "core/copy/copy_router.h"
#include "core/stream/queue.h"

namespace tbuf {
namespace {

using detail::BufferState;
using detail::ExecutionContext;
using detail::Internals;
using detail::Placement;
using detail::Span;
using detail::Use;

/// Checks a host copy, and returns where it begins in the tensor's bytes.
std::uint64_t start_of_copy(const Placement& placement, std::size_t batch_index, const void* host,
                            std::size_t size, std::size_t offset) {
  const TensorDesc& desc = placement.desc;
  const detail::Geometry& layout = placement.geometry();
  if (host == nullptr && size > 0) {
    fail(ErrorCode::invalid_argument, "tensor ", desc.to_string(), ": the host pointer is null");
  }
  if (batch_index > 0) {
    detail::check_range(desc, "copy", batch_index, 1, layout.batch, "batch items");
    if (layout.data_size > 0 && layout.dense_item_size() == 0) {
      fail(ErrorCode::invalid_argument, "the batch items of ", desc.to_string(),
           " begin inside a byte; copy from item 0, with an offset");
    }
  }
  const std::uint64_t item_start = batch_index * layout.dense_item_size();
  const std::uint64_t start = item_start + std::min<std::uint64_t>(offset, UINT64_MAX - item_start);
  detail::check_range(desc, "copy", start, size, layout.data_size);
  return start;
}

/// What a queued host copy uses: a range of the tensor with `intent`, and the caller's memory.
std::vector<Use> uses_of_host_copy(const Placement& placement, std::uint64_t start,
                                   std::span<const std::byte> host, std::uint32_t intent) {
  std::vector<Use> uses;
  if (host.empty()) return uses;
  if (placement.desc.is_dense() || placement.has_long_runs()) {
    placement.for_each_run(start, host.size(), [&](const Span& run) {
      uses.emplace_back(run.with(intent), placement.desc);
    });
  } else {
    const bool whole = host.size() == placement.geometry().data_size;
    placement.add_uses(uses, intent | (whole ? 0 : TBUF_SPAN_SPARSE));
  }
  static const TensorDesc& host_side = *new TensorDesc("host memory", {}, DType::uint8);
  const detail::MemoryRef memory = detail::Memory::wrap_host(host.data(), host.size(), false);
  const std::uint32_t opposite = intent ^ (TBUF_SPAN_READ | TBUF_SPAN_WRITE);
  uses.emplace_back(Span{memory.get(), 0, host.size(), "", 0, opposite}, host_side);
  return uses;
}

/// The caller's memory may itself be a buffer's, with work queued on it.
void await_host(std::span<const std::byte> host, std::uint32_t intent) {
  if (detail::timeline::is_idle() || host.empty()) return;
  const detail::MemoryRef memory = detail::Memory::wrap_host(host.data(), host.size(), false);
  detail::timeline::await({memory.get(), 0, host.size(), "", 0, intent});
}

}  // namespace

void TensorBuffer::copy_from_host(std::size_t batch_index, const void* host, std::size_t size,
                                  std::size_t offset, const std::optional<Stream>& stream) {
  const Placement& to = BufferState::use(this);
  const std::uint64_t start = start_of_copy(to, batch_index, host, size, offset);
  const std::span bytes(static_cast<const std::byte*>(host), size);
  to.require_writable();
  if (!stream) {
    await_host(bytes, TBUF_SPAN_READ);
    to.await(start, size, TBUF_SPAN_WRITE);
    return store_range(to, start, bytes, {});
  }
  Internals::of(*stream).submit(
      "the copy to " + quote(to.name()), uses_of_host_copy(to, start, bytes, TBUF_SPAN_WRITE),
      [to = to.for_queue(), start, bytes](const ExecutionContext& context) {
        store_range(to, start, bytes, context);
      });
}

void TensorBuffer::copy_to_host(std::size_t batch_index, void* host, std::size_t size,
                                std::size_t offset, const std::optional<Stream>& stream) {
  const Placement& from = BufferState::use(this);
  const std::uint64_t start = start_of_copy(from, batch_index, host, size, offset);
  const std::span bytes(static_cast<std::byte*>(host), size);
  if (!stream) {
    from.await(start, size, TBUF_SPAN_READ);
    await_host(bytes, TBUF_SPAN_WRITE);
    return load_range(from, start, bytes, {});
  }
  Internals::of(*stream).submit(
      "the copy from " + quote(from.name()), uses_of_host_copy(from, start, bytes, TBUF_SPAN_READ),
      [from = from.for_queue(), start, bytes](const ExecutionContext& context) {
        load_range(from, start, bytes, context);
      });
}

void TensorBuffer::fill_bytes(std::uint8_t value, const std::optional<Stream>& stream) {
  const Placement& to = BufferState::use(this);
  to.require_writable();
  if (!stream) {
    to.await(TBUF_SPAN_WRITE);
    return fill_tensor(to, value, {});
  }
  std::vector<Use> uses;
  to.add_uses(uses, TBUF_SPAN_WRITE);
  Internals::of(*stream).submit("the fill of " + quote(to.name()), std::move(uses),
                                [to = to.for_queue(), value](const ExecutionContext& context) {
                                  fill_tensor(to, value, context);
                                });
}

void TensorBuffer::copy_tensor_buffer(TensorBuffer* from, TensorBuffer* to,
                                      const CopyOptions& options,
                                      const std::optional<Stream>& stream) {
  const Placement& source = BufferState::use(from, "the copy's source");
  const Placement& target = BufferState::use(to, "the copy's destination");
  convert::Plan plan(source.desc, target.desc, options);
  target.require_writable();
  const std::optional<Placement> part = filled_part(plan, source, target);
  const Placement& filled = part ? *part : target;
  if (!stream) {
    source.await(TBUF_SPAN_READ);
    filled.await(TBUF_SPAN_WRITE);
    return copy_tensor(plan, source, target, options, {});
  }
  std::vector<Use> uses;
  source.add_uses(uses, TBUF_SPAN_READ);
  filled.add_uses(uses, TBUF_SPAN_WRITE);
  Internals::of(*stream).submit(
      concat("the copy from ", quote(source.name()), " to ", quote(target.name())), std::move(uses),
      [plan = std::make_shared<convert::Plan>(std::move(plan)), source = source.for_queue(),
       target = target.for_queue(), options](const ExecutionContext& context) {
        copy_tensor(*plan, source, target, options, context);
      });
}

}  // namespace tbuf
