#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

#include "backends/sim/range.h"
#include "tbuf/abi/failure.h"

namespace tbuf::sim {

inline std::uint64_t page_size() { return static_cast<std::uint64_t>(getpagesize()); }

[[noreturn]] inline void fail_to_get(std::uint64_t size) {
  plugin::fail(ErrorCode::out_of_memory, "the host refuses ", size,
               " bytes for simulated memory: ", std::generic_category().message(errno));
}

/// A file in memory, whose holes cost nothing and read as zero.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(memfd_create("tbuf-sim", MFD_CLOEXEC)) {}
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int descriptor() const { return descriptor_; }

  /// Adds a hole of `size` bytes that begins on a page, and returns its offset.
  std::uint64_t extend(std::uint64_t size) {
    const std::uint64_t offset = Range{0, size_}.widened(page_size()).end;
    if (descriptor_ < 0 || ftruncate(descriptor_, static_cast<off_t>(offset + size)) != 0) {
      fail_to_get(size);
    }
    size_ = offset + size;
    return offset;
  }

 private:
  int descriptor_;
  std::uint64_t size_ = 0;
};

/// Pages that cost nothing until they are touched: a file's, or private ones.
class Mapping {
 public:
  explicit Mapping(std::uint64_t size, int file = -1) : size_(size) {
    void* const pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags_for(file), file, 0);
    if (pages == MAP_FAILED) fail_to_get(size);
    data_ = static_cast<std::uint8_t*>(pages);
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(data_, size_); }

  std::uint8_t* data() const { return data_; }

  /// Gives private pages back, but keeps their addresses usable.
  void discard() const { madvise(data_, size_, MADV_DONTNEED); }

  /// For private pages that are likely to be used whole.
  void prefer_huge_pages() const { madvise(data_, size_, MADV_HUGEPAGE); }

  /// Puts other pages at the same addresses, open for reading and writing. False if that fails.
  bool replace(int file, std::uint64_t offset) const {
    return mmap(data_, size_, PROT_READ | PROT_WRITE, flags_for(file) | MAP_FIXED, file,
                static_cast<off_t>(offset)) != MAP_FAILED;
  }

 private:
  static int flags_for(int file) {
    return file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
  }

  std::uint8_t* data_;
  std::uint64_t size_;
};

}  // namespace tbuf::sim
