#include "backends/vulkan/transfers.h"

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "tbuf/abi/region.h"

namespace tbuf::vulkan {
namespace {

/// How many regions one copy command gets.
constexpr std::size_t max_regions = 4096;

VkBufferCopy region_of(VkDeviceSize near, VkDeviceSize far, VkDeviceSize size, bool writes_near) {
  return writes_near ? VkBufferCopy{far, near, size} : VkBufferCopy{near, far, size};
}

Queue::Recording record_copy(const Api& api, Queue& queue, const Slice& near, const Slice& far,
                             std::span<const VkBufferCopy> regions, bool writes_near) {
  const Slice& from = writes_near ? far : near;
  const Slice& to = writes_near ? near : far;
  Queue::Recording recording = queue.record({from.read(), to.written()});
  api.vkCmdCopyBuffer(recording.commands(), from.buffer->buffer, to.buffer->buffer, regions.size(),
                      regions.data());
  return recording;
}

}  // namespace

Runs::Runs(const tbuf_span& span, const std::uint64_t* other_strides)
    : size(plugin::run_size(span)), region(span.region), other_strides(other_strides) {}

template <class Visit>
void Runs::for_each(Visit visit) const {
  if (region == nullptr) return visit(0, 0);
  plugin::for_each_index(*region, region->rank, other_strides, visit);
}

std::uint64_t Runs::other_size() const {
  std::uint64_t total = size;
  for (std::uint32_t axis = 0; region != nullptr && axis < region->rank; ++axis) {
    total += (region->counts[axis] - 1) * other_strides[axis];
  }
  return total;
}

// ---- On the host ----

bool Transfers::write_mapped(const Slice& to, const std::byte* from, const Runs& runs) {
  if (to.buffer->host == nullptr || !to.buffer->has(host_coherent)) return false;
  runs.for_each([&](std::uint64_t near, std::uint64_t far) {
    std::memcpy(to.host() + near, from + far, runs.size);
  });
  return true;
}

bool Transfers::read_mapped(const Slice& from, std::byte* to, const Runs& runs) {
  if (from.buffer->host == nullptr || !from.buffer->has(host_coherent | host_cached)) return false;
  runs.for_each([&](std::uint64_t near, std::uint64_t far) {
    std::memcpy(to + far, from.host() + near, runs.size);
  });
  return true;
}

// ---- Between buffers ----

void Transfers::copy(const Slice& near, const Slice& far, const Runs& runs, bool writes_near) {
  if (runs.region == nullptr) {
    const VkBufferCopy whole = region_of(near.offset, far.offset, runs.size, writes_near);
    record_copy(api_, queue_, near, far, {&whole, 1}, writes_near);
    return;
  }
  std::vector<VkBufferCopy> regions;
  runs.for_each([&](std::uint64_t near_offset, std::uint64_t far_offset) {
    if (regions.size() == max_regions) {
      record_copy(api_, queue_, near, far, std::exchange(regions, {}), writes_near);
    }
    regions.push_back(
        region_of(near.offset + near_offset, far.offset + far_offset, runs.size, writes_near));
  });
  record_copy(api_, queue_, near, far, regions, writes_near);
}

/// vkCmdFillBuffer takes whole words, so the bytes at either end are uploaded.
void Transfers::fill(const Slice& to, std::uint8_t value) {
  const VkDeviceSize head = std::min(-to.offset % 4, to.size);
  const Slice words = to.part(head, (to.size - head) / 4 * 4);
  if (words.size > 0) {
    api_.vkCmdFillBuffer(queue_.record({words.written()}).commands(), words.buffer->buffer,
                         words.offset, words.size, value * 0x01010101U);
  }
  for (const Slice& edge : {to.part(0, head), to.part(head + words.size, (to.size - head) % 4)}) {
    if (edge.size == 0) continue;
    const std::lock_guard lock(staging_mutex_);
    const Slice staged = staging_.take(edge.size);
    std::memset(staged.host(), value, staged.size);
    copy_staged(edge, staged, std::array{Piece{0, 0, 0, edge.size}}, true);
  }
}

// ---- Ordinary host memory ----

/// Calls `stage(staging memory, pieces)` for as many chunks as the runs take.
template <class Stage>
void Transfers::stage_in_chunks(const Runs& runs, Stage stage) {
  std::vector<Piece> pieces;
  std::uint64_t used = 0;
  const auto send = [&] {
    const std::lock_guard lock(staging_mutex_);
    stage(staging_.take(std::exchange(used, 0)), std::exchange(pieces, {}));
  };
  runs.for_each([&](std::uint64_t near, std::uint64_t far) {
    for (std::uint64_t done = 0; done < runs.size;) {
      const std::uint64_t size = std::min(runs.size - done, Staging::chunk_size - used);
      pieces.push_back({near + done, far + done, used, size});
      done += size;
      used += size;
      if (used == Staging::chunk_size || pieces.size() == max_regions) send();
    }
  });
  if (used > 0) send();
}

Queue::Recording Transfers::copy_staged(const Slice& near, const Slice& staged,
                                        std::span<const Piece> pieces, bool writes_near) {
  if (writes_near) heap_.flush(staged);
  std::vector<VkBufferCopy> regions;
  regions.reserve(pieces.size());
  for (const Piece& piece : pieces) {
    regions.push_back(
        region_of(near.offset + piece.near, staged.offset + piece.staged, piece.size, writes_near));
  }
  const std::uint64_t first = pieces.front().near;
  const Slice touched = near.part(first, pieces.back().near + pieces.back().size - first);
  Queue::Recording recording = record_copy(api_, queue_, touched, staged, regions, writes_near);
  staging_.keep_until(recording.ticket());
  return recording;
}

Ticket Transfers::last_writer_of(const std::byte* begin, std::uint64_t size) {
  const std::lock_guard lock(staging_mutex_);
  Ticket last = queue_.last_aliased_write();
  for (const PendingDownload& download : downloads_) {
    if (begin < download.end && download.begin < begin + size) {
      last = std::max(last, download.ticket);
    }
  }
  return last;
}

void Transfers::upload(const Slice& to, const std::byte* from, const Runs& runs) {
  const std::uint64_t size = runs.other_size();
  if (const BufferRef own = heap_.find_pointer(from, size)) {
    return copy(to, {own.get(), static_cast<VkDeviceSize>(from - own->host), size}, runs, true);
  }
  queue_.wait(last_writer_of(from, size));
  stage_in_chunks(runs, [&](const Slice& staged, const std::vector<Piece>& pieces) {
    for (const Piece& piece : pieces) {
      std::memcpy(staged.host() + piece.staged, from + piece.far, piece.size);
    }
    copy_staged(to, staged, pieces, true);
  });
}

void Transfers::download(const Slice& from, std::byte* to, const Runs& runs) {
  const std::uint64_t size = runs.other_size();
  if (const BufferRef own = heap_.find_pointer(to, size)) {
    return copy(from, {own.get(), static_cast<VkDeviceSize>(to - own->host), size}, runs, false);
  }
  stage_in_chunks(runs, [&](const Slice& staged, std::vector<Piece> pieces) {
    Queue::Recording recording = copy_staged(from, staged, pieces, false);
    while (!downloads_.empty() && downloads_.front().ticket <= queue_.completed()) {
      downloads_.pop_front();
    }
    downloads_.push_back({to, to + size, recording.ticket()});
    recording.on_completion([&heap = heap_, staged, to, pieces = std::move(pieces)] {
      heap.invalidate(staged);
      for (const Piece& piece : pieces) {
        std::memcpy(to + piece.far, staged.host() + piece.staged, piece.size);
      }
    });
  });
}

}  // namespace tbuf::vulkan
