#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

#include "tbuf/abi/failure.h"

namespace tbuf::sim {

inline std::uint64_t page_size() {
  static const auto size = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  return size;
}

[[noreturn]] inline void fail_to_get(std::uint64_t size) {
  plugin::fail(ErrorCode::out_of_memory, "the host refuses ", size,
               " bytes for simulated memory: ", std::generic_category().message(errno));
}

/// Pages that cost nothing until they are touched: a file's, or private ones.
class Mapping {
 public:
  explicit Mapping(std::uint64_t size, int file = -1) : size_(size) {
    const int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    void* const pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, file, 0);
    if (pages == MAP_FAILED) fail_to_get(size);
    data_ = static_cast<std::uint8_t*>(pages);
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(data_, size_); }

  std::uint8_t* data() const { return data_; }

  /// Gives private pages back, but keeps their addresses usable.
  void discard() const { madvise(data_, size_, MADV_DONTNEED); }

 private:
  std::uint8_t* data_;
  std::uint64_t size_;
};

}  // namespace tbuf::sim
