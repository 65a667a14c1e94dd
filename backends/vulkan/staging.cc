#include "backends/vulkan/staging.h"

namespace tbuf::vulkan {
namespace {

constexpr std::size_t max_chunks = 16;

/// No device has a larger nonCoherentAtomSize, so two slices never share an atom.
constexpr VkDeviceSize slice_alignment = 256;

}  // namespace

Slice Staging::take(VkDeviceSize size) {
  if (used_ + size > chunk_size) advance();
  const Slice slice{chunks_.back().buffer.get(), used_, size};
  used_ += divide_up(size, slice_alignment) * slice_alignment;
  return slice;
}

void Staging::advance() {
  queue_.flush();
  if (chunks_.empty() ||
      (chunks_.size() < max_chunks && !queue_.is_complete(chunks_.front().busy_until))) {
    const VkMemoryPropertyFlags required = heap_.cached_if_possible(host_visible);
    chunks_.push_back({heap_.allocate(chunk_size, required, host_coherent)});
  } else {
    queue_.wait(chunks_.front().busy_until);
    chunks_.push_back(chunks_.front());
    chunks_.pop_front();
  }
  used_ = 0;
}

}  // namespace tbuf::vulkan
