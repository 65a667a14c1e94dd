#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>

#include "core/base/counter.h"
#include "tbuf/abi/backend.h"

namespace tbuf::detail {

/// Counts the syncs of one piece of shared memory that repeat an earlier one, with no work of the
/// device between. It remembers one range, so it may count too few, and never too many.
/// Thread-safe.
class RedundantSyncCounter {
 public:
  void note_sync(std::uint64_t offset, std::uint64_t size, tbuf_direction direction) {
    if (address_is_out_.load(std::memory_order_relaxed)) return;
    const std::scoped_lock lock(mutex_);
    const bool is_flush = direction == TBUF_TO_DEVICE;
    if ((is_flush ? flushed_ : current_).covers(offset, size)) {
      counter_ ? counter_->add(1) : ++unclaimed_;
    }
    if (is_flush) flushed_.add(offset, size);
    current_.add(offset, size);
  }

  void note_device_work() {
    const std::scoped_lock lock(mutex_);
    flushed_ = current_ = {};
  }

  /// The caller has the device's address, and may set it to work unseen. Nothing counts from now.
  void note_address_given() {
    if (!address_is_out_.load(std::memory_order_relaxed)) address_is_out_ = true;
  }

  /// Adds future repeats to `counter`, and also the earlier ones that no counter has had.
  void count_in(const std::shared_ptr<Counter>& counter) {
    const std::scoped_lock lock(mutex_);
    counter->add(std::exchange(unclaimed_, 0));
    if (counter_ != counter) counter_ = counter;
  }

 private:
  struct Range {
    bool covers(std::uint64_t offset, std::uint64_t size) const {
      return begin <= offset && offset + size <= end;
    }

    void add(std::uint64_t offset, std::uint64_t size) {
      const bool touches = offset <= end && begin <= offset + size;
      begin = touches ? std::min(begin, offset) : offset;
      end = touches ? std::max(end, offset + size) : offset + size;
    }

    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  std::mutex mutex_;
  Range flushed_{};
  Range current_{};  // Where the host's side is as new as the device's.
  std::uint64_t unclaimed_ = 0;
  std::shared_ptr<Counter> counter_;
  std::atomic<bool> address_is_out_{false};
};

}  // namespace tbuf::detail
