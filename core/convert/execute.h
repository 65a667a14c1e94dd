#pragma once

#include <cstddef>

#include "tbuf/abi/conversion.h"

namespace tbuf::convert {

struct Kernels;

/// How a step is run. No choice here changes its result.
struct Tuning {
  /// What suits this machine, for a step that reads and writes so many bytes.
  static Tuning choose(std::size_t read, std::size_t written);

  const Kernels* kernels = nullptr;  ///< With none, it takes one element at a time.
  bool stream = false;               ///< Whether to write past the cache.
  int threads = 1;
  bool prefetch = false;  ///< Whether to ask for memory ahead of its use.
};

/// Runs one step on the host.
void execute(const tbuf_conversion& step, const void* from, void* to);
void execute(const tbuf_conversion& step, const void* from, void* to, const Tuning& tuning);

/// As `memcpy`, but a large copy uses threads and writes past the cache.
void copy_bytes(void* to, const void* from, std::size_t size);

}  // namespace tbuf::convert
