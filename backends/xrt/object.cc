#include "backends/xrt/object.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <vector>

#include "backends/xrt/runtime.h"

namespace tbuf::xrt_backend {
namespace {

using plugin::concat;
using plugin::Hex;

#if defined(__x86_64__)
constexpr bool dma_snoops_caches = true;
#else
constexpr bool dma_snoops_caches = false;
#endif

bool has_flag(const xrt::bo& object, xrt::bo::flags flag) {
  return (static_cast<std::uint32_t>(object.get_flags()) & static_cast<std::uint32_t>(flag)) != 0;
}

std::byte* map_if_possible(xrt::bo& object) {
  if (has_flag(object, xrt::bo::flags::device_only)) return nullptr;
  try {
    return object.map<std::byte*>();
  } catch (const std::exception&) {
    return nullptr;  // Some exporters of a dma-buf allow no mapping.
  }
}

// The flags of another driver's dma-buf mean nothing, since zocl reads them from an object that is
// not its own (zocl_info_bo_ioctl). So an import may be cached or not.
bool may_be_cached_on_zynq(const xrt::bo& object, Origin origin) {
  return origin == Origin::pinned || origin == Origin::imported ||
         has_flag(object, xrt::bo::flags::cacheable);
}

std::uint32_t mapping_flags(const xrt::bo& object, Origin origin, bool is_embedded) {
  if (is_embedded) {
    const bool is_cached = origin != Origin::imported && may_be_cached_on_zynq(object, origin);
    return is_cached ? 0 : TBUF_MEMORY_UNCACHED;
  }
  if (has_flag(object, xrt::bo::flags::p2p)) return TBUF_MEMORY_UNCACHED;
  return has_flag(object, xrt::bo::flags::host_only) ? 0 : TBUF_MEMORY_MIRRORED;
}

// For a PCIe card, XRT makes a `normal` object over heap memory that it frees with the xrt::bo
// (alloc_hbuf in xrt_bo.cpp).
bool is_over_process_pages(const xrt::bo& object, Origin origin, bool is_embedded) {
  if (origin == Origin::pinned || origin == Origin::imported) return origin == Origin::pinned;
  return !is_embedded && object.get_flags() == xrt::bo::flags::normal;
}

/// From 2.16, XRT drops the driver's answer to a sync or a copy (buffer_object in
/// pcie/linux/shim.cpp), but it is still in errno. Only the driver's own numbers count, since a
/// call that succeeds may leave another there.
template <class Transfer>
void require_success(Transfer transfer) {
  constexpr std::array failures{EIO, ENODEV, EINVAL, ENOMEM, EFAULT, EOPNOTSUPP, ETIMEDOUT};
  errno = 0;
  transfer();
  if (std::ranges::count(failures, errno) > 0) {
    throw std::system_error(errno, std::generic_category());
  }
}

/// As much of a range as the bounce object holds at once.
struct Piece {
  std::uint64_t start;   ///< Of its first block, in the object.
  std::uint64_t lead;    ///< From there to the first byte that is wanted.
  std::uint64_t size;    ///< The bytes that are wanted.
  std::uint64_t blocks;  ///< The bytes of the blocks that cover them.

  Piece(std::uint64_t offset, std::uint64_t left)
      : start(offset - offset % block_size),
        lead(offset - start),
        size(std::min(left, Bounce::size - lead)),
        blocks(round_up(lead + size, block_size)) {}
};

}  // namespace

void sync_object(xrt::bo& object, std::uint64_t offset, std::uint64_t size,
                 tbuf_direction direction) {
  const bool to_device = direction == TBUF_TO_DEVICE;
  try {
    require_success([&] {
      object.sync(to_device ? XCL_BO_SYNC_BO_TO_DEVICE : XCL_BO_SYNC_BO_FROM_DEVICE, size, offset);
    });
  } catch (...) {
    rethrow(ErrorCode::device,
            concat("XRT could not sync ", size, " bytes ", to_device ? "to" : "from", " the card"),
            driver_log_remedy);
  }
}

void copy_blocks(xrt::bo& to, std::uint64_t to_offset, const xrt::bo& from,
                 std::uint64_t from_offset, std::uint64_t size) {
  // The engine's driver cuts a size to 32 bits (copy_bo in subdev/m2m.c).
  constexpr std::uint64_t most = 1 << 30;
  try {
    for (std::uint64_t done = 0; done < size; done += most) {
      require_success([&] {
        to.copy(from, std::min(most, size - done), from_offset + done, to_offset + done);
      });
    }
  } catch (...) {
    rethrow(ErrorCode::device, concat("the card could not copy ", size, " bytes"),
            driver_log_remedy);
  }
}

Object::Object(xrt::bo object, Origin origin, bool is_embedded)
    : object_(std::move(object)),
      address_(object_.address()),
      size_(object_.size()),
      host_(map_if_possible(object_)),
      has_cache_to_maintain_(is_embedded ? may_be_cached_on_zynq(object_, origin)
                                         : !dma_snoops_caches &&
                                               has_flag(object_, xrt::bo::flags::host_only)),
      flags_(host_ != nullptr ? mapping_flags(object_, origin, is_embedded) : 0),
      has_process_pages_(is_over_process_pages(object_, origin, is_embedded)),
      origin_(origin) {}

bool Object::suits_copy_engine(std::uint64_t offset) const {
  const bool is_on_card = host_ == nullptr || (flags_ & TBUF_MEMORY_MIRRORED) != 0;
  // XRT hands the engine a sub-buffer's parent, and leaves its offset out.
  const bool may_be_nested = origin_ == Origin::adopted && host_ != nullptr;
  return is_on_card && !may_be_nested && offset % block_size == 0;
}

void Object::sync(const Rows& rows, tbuf_direction direction) {
  if (host_ == nullptr) return;
  // DMA to or from a mirror would overwrite a gap. Writing back a cache's lines harms nothing.
  const bool is_mirrored = (flags_ & TBUF_MEMORY_MIRRORED) != 0;
  // Invalidating discards what the host wrote, so it spans only gaps where no other thread may be
  // writing, which are padding or hold no line of their own, and those are written back first.
  const bool discards = direction == TBUF_TO_HOST && has_cache_to_maintain_;
  std::uint64_t gap_limit = regions::cheap_gap;
  if (!rows.gaps_are_padding && (is_mirrored || discards)) gap_limit = is_mirrored ? 1 : block_size;
  rows.for_each_stretch(gap_limit, [&](std::uint64_t offset, std::uint64_t size) {
    if (discards && size > rows.row_size()) sync_object(object_, offset, size, TBUF_TO_DEVICE);
    sync_object(object_, offset, size, direction);
  });
}

void Object::prepare_write(const Rows& rows) {
  // DMA moves exactly the bytes it is given. A cache writes whole lines back, stale parts too.
  if ((flags_ & TBUF_MEMORY_MIRRORED) != 0 && rows.gaps_are_padding) sync(rows, TBUF_TO_HOST);
  if (!has_cache_to_maintain_) return;
  rows.for_each_split_line(reinterpret_cast<std::uintptr_t>(host_), block_size,
                           [this](std::uint64_t offset) { sync({offset, 1}, TBUF_TO_HOST); });
}

bool Object::bounces(std::uint64_t end) const {
  return bounce_ != nullptr && round_up(end, block_size) <= size_;
}

void Object::refuse_device_only() const {
  rethrow(ErrorCode::unsupported,
          concat("the host cannot reach the device-only object at ", Hex{address_}),
          concat("that takes a card with an M2M engine and a size that is a multiple of ",
                 block_size, ", or a newer XRT; or let tensorbuf allocate it"));
}

void Object::read(const Rows& rows, std::byte* to, const std::uint64_t* host_strides) {
  sync(rows, TBUF_TO_HOST);
  rows.for_each(host_strides, [&](std::uint64_t offset, std::uint64_t host_offset) {
    std::byte* const row = to + host_offset;
    if (host_ == nullptr) return read_unmapped(offset, rows.row_size(), row);
    if (row != host_ + offset) std::memmove(row, host_ + offset, rows.row_size());
  });
}

void Object::write(const Rows& rows, const std::byte* from, const std::uint64_t* host_strides) {
  if (host_ == nullptr && rows.region != nullptr && bounce_ != nullptr && suits_gather(rows)) {
    return scatter(rows, from, host_strides);
  }
  const bool is_in_place = host_ != nullptr && from == host_ + rows.offset;
  if (host_ != nullptr && !is_in_place) prepare_write(rows);
  rows.for_each(host_strides, [&](std::uint64_t offset, std::uint64_t host_offset) {
    const std::byte* const row = from + host_offset;
    if (host_ == nullptr) return write_unmapped(offset, rows.row_size(), row);
    if (row != host_ + offset) std::memmove(host_ + offset, row, rows.row_size());
  });
  sync({rows.offset, rows.size, rows.region, rows.gaps_are_padding && !is_in_place},
       TBUF_TO_DEVICE);
}

bool Object::suits_gather(const Rows& rows) const {
  if (!suits_copy_engine(0) || round_up(rows.offset + rows.size, block_size) > size_) return false;
  std::uint64_t count = 1;
  for (std::uint32_t axis = 0; axis < rows.region->rank; ++axis) count *= rows.region->counts[axis];
  return rows.size / count < rows.row_size() + regions::cheap_gap;
}

void Object::gather(Bounce& bounce, const Rows& rows, std::byte* to,
                    const std::uint64_t* host_strides) {
  const std::lock_guard lock(bounce.mutex);
  const std::byte* const fetched = bounce.object.map<std::byte*>();
  std::uint64_t start = 0;  // The bounce object holds the object's bytes from `start` to `end`.
  std::uint64_t end = 0;
  rows.for_each(host_strides, [&](std::uint64_t offset, std::uint64_t host_offset) {
    for (std::uint64_t done = 0; done < rows.row_size();) {
      const std::uint64_t at = offset + done;
      if (at >= end) {
        const Piece piece(at, rows.offset + rows.size - at);
        copy_blocks(bounce.object, 0, object_, piece.start, piece.blocks);
        sync_object(bounce.object, piece.lead, piece.size, TBUF_TO_HOST);
        start = piece.start;
        end = at + piece.size;
      }
      const std::uint64_t size = std::min(rows.row_size() - done, end - at);
      std::memcpy(to + host_offset + done, fetched + (at - start), size);
      done += size;
    }
  });
}

// The rows go up together, over a copy of the card's bytes. Another stream may be writing a gap, so
// only the blocks that hold a row, and padding, are then copied into place.
void Object::scatter(const Rows& rows, const std::byte* from, const std::uint64_t* host_strides) {
  const std::lock_guard lock(bounce_->mutex);
  xrt::bo& bounce = bounce_->object;
  auto* const staged = bounce.map<std::byte*>();
  std::uint64_t start = 0;  // The bounce object holds the object's bytes from `start` to `end`.
  std::uint64_t end = 0;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> written;  // Each range's two ends.
  const auto send = [&] {
    if (written.empty()) return;
    sync_object(bounce, 0, written.back().second - start, TBUF_TO_DEVICE);
    for (const auto& [first, last] : written) {
      copy_blocks(object_, first, bounce, first - start, last - first);
    }
    written.clear();
  };
  rows.for_each(host_strides, [&](std::uint64_t offset, std::uint64_t host_offset) {
    for (std::uint64_t done = 0; done < rows.row_size();) {
      const std::uint64_t at = offset + done;
      if (at >= end) {
        send();
        const Piece piece(at, rows.offset + rows.size - at);
        copy_blocks(bounce, 0, object_, piece.start, piece.blocks);
        sync_object(bounce, 0, piece.blocks, TBUF_TO_HOST);
        start = piece.start;
        end = at + piece.size;
      }
      const std::uint64_t size = std::min(rows.row_size() - done, end - at);
      std::memcpy(staged + (at - start), from + host_offset + done, size);
      const std::uint64_t first = at - at % block_size;
      if (written.empty() || (first > written.back().second && !rows.gaps_are_padding)) {
        written.emplace_back(first, first);
      }
      written.back().second = round_up(at + size, block_size);
      done += size;
    }
  });
  send();
}

void Object::read_unmapped(std::uint64_t offset, std::uint64_t size, std::byte* to) {
  if (bounces(offset + size)) {
    gather(*bounce_, {offset, size}, to, nullptr);
  } else {
    try {
      object_.read(to, size, offset);
    } catch (...) {
      refuse_device_only();
    }
  }
}

void Object::write_unmapped(std::uint64_t offset, std::uint64_t size, const std::byte* from) {
  if (bounces(offset + size)) {
    const std::lock_guard lock(bounce_->mutex);
    xrt::bo& bounce = bounce_->object;
    for (std::uint64_t done = 0; done < size;) {
      const Piece piece(offset + done, size - done);
      // Blocks that are only partly written go round the card with their other bytes.
      const std::uint64_t last = piece.blocks - block_size;
      if (piece.lead != 0) copy_blocks(bounce, 0, object_, piece.start, block_size);
      if (piece.lead + piece.size != piece.blocks) {
        copy_blocks(bounce, last, object_, piece.start + last, block_size);
      }
      std::memcpy(bounce.map<std::byte*>() + piece.lead, from + done, piece.size);
      sync_object(bounce, piece.lead, piece.size, TBUF_TO_DEVICE);
      copy_blocks(object_, piece.start, bounce, 0, piece.blocks);
      done += piece.size;
    }
  } else {
    try {
      object_.write(from, size, offset);
    } catch (...) {
      refuse_device_only();
    }
  }
}

}  // namespace tbuf::xrt_backend
