#pragma once

#include <deque>
#include <mutex>
#include <span>

#include "backends/vulkan/staging.h"
#include "tbuf/abi/backend.h"

namespace tbuf::vulkan {

/// The runs of a transfer, and where they lie on its two sides.
struct Runs {
  /// `other_strides` goes with the span's region, if it has one.
  Runs(const tbuf_span& span, const std::uint64_t* other_strides);

  /// Calls `visit(offset in the span, offset on the other side)` for each run.
  template <class Visit>
  void for_each(Visit visit) const;

  /// From the first byte on the other side to the last.
  std::uint64_t other_size() const;

  std::uint64_t size;  ///< Of each.
  const tbuf_region* region;
  const std::uint64_t* other_strides;
};

/// Queues a device's copies and fills. Thread-safe.
///
/// The GPU reaches the host memory of the heap directly. Other host memory is staged: an upload
/// reads it as it is queued, and a download writes it as its batch is seen to be complete. So an
/// upload first waits for the queued work that may write its source.
class Transfers {
 public:
  Transfers(const Api& api, Heap& heap, Queue& queue)
      : api_(api), heap_(heap), queue_(queue), staging_(heap, queue) {}

  /// `near` is the span of the runs, and `far` their other side.
  void copy(const Slice& near, const Slice& far, const Runs& runs, bool writes_near);
  void upload(const Slice& to, const std::byte* from, const Runs& runs);
  void download(const Slice& from, std::byte* to, const Runs& runs);
  void fill(const Slice& to, std::uint8_t value);

  /// These two bypass the queue, and return false if the host cannot reach exactly those bytes at
  /// full speed.
  static bool write_mapped(const Slice& to, const std::byte* from, const Runs& runs);
  static bool read_mapped(const Slice& from, std::byte* to, const Runs& runs);

 private:
  /// A run, or a part of a long one, and its place in the staging memory.
  struct Piece {
    std::uint64_t near, far, staged, size;
  };
  struct PendingDownload {
    const std::byte* begin;
    const std::byte* end;
    Ticket ticket;
  };

  template <class Stage>
  void stage_in_chunks(const Runs& runs, Stage stage);
  Queue::Recording copy_staged(const Slice& near, const Slice& staged,
                               std::span<const Piece> pieces, bool writes_near);
  Ticket last_writer_of(const std::byte* begin, std::uint64_t size);

  const Api& api_;
  Heap& heap_;
  Queue& queue_;

  std::mutex staging_mutex_;  // It is taken before the queue's.
  Staging staging_;
  std::deque<PendingDownload> downloads_;
};

}  // namespace tbuf::vulkan
