// Checks for faults that lie between two buffers, or between a buffer and a temporary, and that no
// backend can therefore see. They hear of the accesses to their bytes while a sanitizer is open.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/memory/footprint.h"

namespace tbuf::detail {

/// One lock guards all watches, and is held during the virtual calls.
class AccessWatch {
 public:
  enum class Party {
    host,    ///< A scope, or a blocking call that is no work for the device.
    device,  ///< Queued work, a job, or a blocking copy within a device.
  };

  struct Unwatch {
    void operator()(AccessWatch* watch) const;
  };
  using Owner = std::unique_ptr<AccessWatch, Unwatch>;

  /// The watch hears of accesses to `watched` until the result ends.
  static Owner begin(std::unique_ptr<AccessWatch> watch, std::vector<Footprint> watched);

  /// These report the faults that the watches find. Call the second only when nothing else can
  /// refuse the work.
  static void check_reads(std::span<const Use> work);
  static void note_writes(std::span<const Use> work);
  /// These two do both, for a blocking call.
  static void note_blocking_work(std::span<const Use> work) {
    check_reads(work);
    note_writes(work);
  }
  static void note_host_access(const Footprint& bytes);

  virtual ~AccessWatch() = default;

 protected:
  static std::unique_lock<std::mutex> lock();

  virtual void check_read(const Footprint& bytes, Party reader) = 0;
  virtual void note_write(const Footprint& /*bytes*/, Party /*writer*/) {}

 private:
  std::vector<Footprint> watched_;
};

/// Reports the device's reads of a sanitizer's bytes while a scope that writes them is open.
AccessWatch::Owner watch_write_scope(const std::vector<Span>& spans);

}  // namespace tbuf::detail
