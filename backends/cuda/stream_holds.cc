#include "backends/cuda/stream_holds.h"

#include <atomic>

namespace tbuf::cuda {

StreamHolds::StreamHolds(const Context& context) : context_(context), free_words_(word_count) {
  const Current current(context_);
  TBUF_CU(cuMemHostAlloc, reinterpret_cast<void**>(&words_), word_count * sizeof *words_,
          CU_MEMHOSTALLOC_DEVICEMAP);
  for (std::size_t index = 0; index < word_count; ++index) {
    words_[index] = 0;
    free_words_[index] = &words_[index];
  }
}

StreamHolds::~StreamHolds() {
  const Current current(context_, std::nothrow);
  driver().cuMemFreeHost(words_);
}

std::uint32_t* StreamHolds::hold(CUstream stream) {
  std::unique_lock lock(mutex_);
  if (free_words_.empty()) {
    plugin::fail(ErrorCode::unsupported, "streams already have ", word_count, " holds");
  }
  std::uint32_t* const word = free_words_.back();
  free_words_.pop_back();
  lock.unlock();
  try {
    CUdeviceptr address = 0;
    TBUF_CU(cuMemHostGetDevicePointer, &address, word, 0);
    // The comparison is cyclic, so the count may wrap around.
    TBUF_CU(cuStreamWaitValue32, stream, address, std::atomic_ref(*word).load() + 1,
            CU_STREAM_WAIT_VALUE_GEQ);
  } catch (...) {
    release(word);
    throw;
  }
  return word;
}

void StreamHolds::release(std::uint32_t* word) noexcept {
  const std::atomic_ref count(*word);
  count.store(count.load() + 1);
  const std::lock_guard lock(mutex_);
  free_words_.push_back(word);  // It has had room for every word.
}

}  // namespace tbuf::cuda
