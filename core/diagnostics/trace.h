// The timeline that TBUF_TRACE asks for, in Chrome's trace format, which Perfetto opens.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "core/plugin/backend_device.h"

namespace tbuf::detail::trace {

extern std::atomic<bool> enabled;

/// Begins the file that TBUF_TRACE names, if it names one and this has not yet. Throws `io`.
void start();

/// One event of the trace, which lasts as long as this object. It borrows its texts.
class Slice {
 public:
  Slice(const char* category, std::string_view action, std::string_view tensor,
        const BackendDevice& device, std::uint64_t bytes)
      : category_(category), action_(action), tensor_(tensor), device_(device), bytes_(bytes) {
    if (enabled.load(std::memory_order_relaxed)) [[unlikely]]
      begin_ = now();
  }
  Slice(const Slice&) = delete;
  Slice& operator=(const Slice&) = delete;
  ~Slice() {
    if (begin_ != 0) [[unlikely]]
      write();
  }

 private:
  static std::int64_t now();
  void write() const noexcept;

  const char* category_;
  std::string_view action_;
  std::string_view tensor_;
  const BackendDevice& device_;
  std::uint64_t bytes_;
  std::int64_t begin_ = 0;
};

}  // namespace tbuf::detail::trace
