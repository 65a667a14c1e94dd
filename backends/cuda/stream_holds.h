#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "backends/cuda/context.h"

namespace tbuf::cuda {

/// Makes streams wait for the host. A held stream waits until a word of pinned memory has been
/// counted up. A word only ever grows, so it can serve the next hold as soon as it is released,
/// even if the GPU has yet to reach the earlier wait. Thread-safe.
class StreamHolds {
 public:
  /// The words are pinned now, since pinning may wait for a stream that is held.
  explicit StreamHolds(const Context& context);
  StreamHolds(const StreamHolds&) = delete;
  StreamHolds& operator=(const StreamHolds&) = delete;
  /// Every stream must have passed its waits.
  ~StreamHolds();

  /// Throws `unsupported` if the driver cannot, or if no word is free. The context must be current.
  std::uint32_t* hold(CUstream stream);
  /// It calls no driver function, so it cannot block.
  void release(std::uint32_t* word) noexcept;

 private:
  static constexpr std::size_t word_count = 4096;

  const Context& context_;
  std::uint32_t* words_ = nullptr;
  std::mutex mutex_;
  std::vector<std::uint32_t*> free_words_;
};

}  // namespace tbuf::cuda
