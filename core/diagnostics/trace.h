// The timeline that TBUF_TRACE asks for, in Chrome's trace format, which Perfetto opens.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

namespace tbuf::detail {

class DeviceState;

namespace trace {

extern std::atomic<bool> enabled;

/// Begins the file that TBUF_TRACE names, if it names one and this has not yet. Throws `io`.
void start();

/// One event, from now until its end. Its texts are borrowed. It costs a load when not tracing.
class Slice {
 public:
  Slice(const char* category, std::string_view action, std::string_view tensor,
        const DeviceState& device, std::uint64_t bytes)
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
  const DeviceState& device_;
  std::uint64_t bytes_;
  std::int64_t begin_ = 0;
};

}  // namespace trace
}  // namespace tbuf::detail
