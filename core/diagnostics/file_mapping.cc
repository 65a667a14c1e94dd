#include "core/diagnostics/file_mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "core/base/cancellation.h"

namespace tbuf::detail {

bool is_in_file_mapping(const void* byte) {
  constexpr int file_or_shared_bit = 61;
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(byte) / getpagesize();
  // The kernel describes only the pages that are present.
  madvise(reinterpret_cast<void*>(page * getpagesize()), 1, MADV_POPULATE_READ);
  const NoCancellation no_cancellation;
  const int pages = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  if (pages < 0) return false;
  std::uint64_t entry = 0;
  const bool is_told =
      pread(pages, &entry, sizeof entry, static_cast<off_t>(page * sizeof entry)) > 0;
  close(pages);
  return is_told && (entry >> file_or_shared_bit & 1) != 0;
}

}  // namespace tbuf::detail
