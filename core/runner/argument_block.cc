#include "core/runner/argument_block.h"

#include <algorithm>
#include <mutex>

#include "core/base/text.h"

namespace tbuf::detail {
namespace {

/// Each item's stretch is aligned as an allocation is, and so shares no cache line.
constexpr std::uint64_t stretch_alignment = 256;

}  // namespace

ArgumentBlock::ArgumentBlock(std::uint64_t size, Home home) : size_(size), home_(std::move(home)) {}

Placement ArgumentBlock::room_for(const TensorDesc& desc, std::uint64_t offset) {
  require_whole_items(desc);
  const Geometry& layout = Geometry::of(desc);
  const std::uint64_t items = std::max<std::uint64_t>(layout.batch, 1);
  const std::uint64_t item_size = layout.data_size / items;
  if (offset > size_ || item_size > size_ - offset || size_ > INT64_MAX / 2 / items) {
    fail(ErrorCode::invalid_argument, "an op wants each batch item of ", desc.to_string(),
         " at offset ", offset, " in a block of ", size_, " bytes, where it does not fit");
  }
  const std::uint64_t pitch =
      (size_ + stretch_alignment - 1) / stretch_alignment * stretch_alignment;

  const std::scoped_lock lock(mutex_);
  if (memory_ == nullptr || memory_->record().size < items * pitch) {
    memory_ = Memory::allocate(home_.device, desc.get_name().c_str(), items * pitch, home_.kind);
  }
  Placement room{desc.with_strides({}), {}};
  const bool lies_apart = item_size != 0 && item_size != pitch;
  for (std::uint64_t item = 0; item < (lies_apart ? items : 1); ++item) {
    room.pieces.push_back({memory_, item * pitch + offset});
  }
  return room;
}

}  // namespace tbuf::detail
