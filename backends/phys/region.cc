#include "backends/phys/region.h"

#include <fcntl.h>
#include <unistd.h>

#include <mutex>

namespace tbuf::phys {
namespace {

struct flock file_lock(short type, std::uint64_t position, std::uint64_t size) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(position),
          .l_len = static_cast<off_t>(size)};
}

std::string describe_region(std::string_view what, const RegionBlock& block) {
  return concat(what, ", ", block.size(), block.is_cached() ? " cached" : " uncached", " bytes",
                block.has_address() ? concat(" at ", Hex{block.locate(0).address}) : "");
}

std::uint64_t origin_of(const RegionBlock& block) {
  if (block.has_address()) return block.locate(0).address;
  return reinterpret_cast<std::uintptr_t>(block.data()) % posix::page_size();
}

}  // namespace

Extent RegionBlock::locate(std::uint64_t offset) const {
  if (!base_) {
    fail(ErrorCode::unsupported,
         "its driver gives a kernel address for this memory, not a physical one; use a map of "
         "reserved memory, or phys:udmabuf0");
  }
  return {*base_ + offset, size() - offset};
}

void RegionBlock::export_as(tbuf_handle& /*handle*/, Range /*range*/) {
  fail(ErrorCode::unsupported,
       "a region's memory has no descriptor; pass data_phy() to wrap_device on the same URI, or "
       "allocate from phys:udmabuf0, phys:heap or phys:hugetlb");
}

Region::Region(std::string_view what, std::string device_path, std::shared_ptr<RegionBlock> block)
    : Source(describe_region(what, *block), block->sync_granularity()),
      device_path_(std::move(device_path)),
      block_(std::move(block)),
      origin_(origin_of(*block_)),
      free_(origin_, block_->size(), allocation_unit()) {
  lock_file();  // Now, since a program may give up its privileges once the device is open.
}

int Region::lock_file() {
  // A forked child shares its parent's open file, and with it the locks, so it opens its own.
  if (lock_owner_ != getpid()) {
    lock_file_ = open_file(device_path_, O_RDWR, "check that its driver is still loaded");
    lock_owner_ = getpid();
  }
  return lock_file_.get();
}

std::optional<std::uint64_t> Region::claim(std::uint64_t position, std::uint64_t size) {
  const int file = lock_file();
  for (;;) {
    struct flock lock = file_lock(F_WRLCK, position, size);
    if (fcntl(file, F_OFD_SETLK, &lock) == 0) return std::nullopt;
    if ((errno != EAGAIN && errno != EACCES) || fcntl(file, F_OFD_GETLK, &lock) != 0) {
      fail(ErrorCode::io, "cannot lock part of ", device_path_, ": ", describe());
    }
    if (lock.l_type == F_UNLCK) continue;  // Its owner has just released it.
    return lock.l_len != 0 ? lock.l_start + lock.l_len : origin_ + block_->size();
  }
}

Piece Region::allocate_aligned(std::uint64_t size, std::uint64_t alignment) {
  const std::scoped_lock lock(mutex_);
  std::uint64_t lowest = 0;
  while (const std::optional<std::uint64_t> position = free_.find(size, lowest, alignment)) {
    if (const auto taken_until = claim(*position, free_.rounded(size))) {
      lowest = *taken_until;
      continue;
    }
    free_.take(*position, size);
    return {block_, {*position - origin_, size}};
  }
  fail(ErrorCode::out_of_memory, "no room for ", size, " bytes in ", description(), ": ",
       lowest != 0 ? concat("another open of ", device_path_, " holds the rest")
                   : concat("its largest free part is ", free_.largest(), " bytes"),
       "; free some buffers, or reserve a larger region");
}

void Region::release(const Piece& piece) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t position = origin_ + piece.range.offset;
  struct flock unlock = file_lock(F_UNLCK, position, free_.rounded(piece.range.size));
  fcntl(lock_file(), F_OFD_SETLK, &unlock);
  free_.give_back(position, piece.range.size);
}

Piece Region::reach(Extent extent) {
  const Extent whole = block_->locate(0);
  const std::uint64_t offset = extent.address - whole.address;
  if (extent.address < whole.address || offset > whole.size || extent.size > whole.size - offset) {
    fail(ErrorCode::unsupported, "the ", extent.size, " bytes at ", Hex{extent.address},
         " are not all inside the region (", description(),
         "); open a URI whose region holds them");
  }
  return {block_, {offset, extent.size}};
}

}  // namespace tbuf::phys
