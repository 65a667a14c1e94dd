// A fixed stretch of physical memory behind a device file, shared by all who open that file.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>

#include "backends/phys/free_list.h"
#include "backends/phys/source.h"
#include "backends/posix/fork_safe_mutex.h"

namespace tbuf::phys {

class RegionBlock : public Block {
 public:
  /// `base` is the physical address of the mapping's first byte, if that is known. `identity` names
  /// that byte.
  RegionBlock(Mapping mapping, bool cached, std::optional<std::uint64_t> base,
              tbuf_identity identity)
      : Block(std::move(mapping), cached), base_(base), identity_(identity) {}

  bool has_address() const override { return base_.has_value(); }
  Extent locate(std::uint64_t offset) const override;
  tbuf_identity identity(std::uint64_t offset) const override {
    return {identity_.issuer, identity_.object, identity_.offset + offset};
  }
  void export_as(tbuf_handle& handle, Range range) override;

 private:
  std::optional<std::uint64_t> base_;
  tbuf_identity identity_;
};

/// Sub-allocates a region. Each piece is also a byte-range lock on the device file, so no two
/// opens hand out the same bytes, in one process or in several, and a crash frees what it held.
class Region : public Source {
 public:
  Region(std::string_view what, std::string device_path, std::shared_ptr<RegionBlock> block);

  bool has_addresses() const override { return block_->has_address(); }
  Piece allocate(std::uint64_t size) override { return allocate_aligned(size, 1); }
  Piece allocate_aligned(std::uint64_t size, std::uint64_t alignment);
  void release(const Piece& piece) override;
  Piece reach(Extent extent) override;

 private:
  int lock_file();
  /// Locks the bytes, or returns the end of another open's piece that is in the way.
  std::optional<std::uint64_t> claim(std::uint64_t position, std::uint64_t size);

  const std::string device_path_;
  const std::shared_ptr<RegionBlock> block_;
  /// The position of the block's first byte in `free_` and in the locks.
  const std::uint64_t origin_;

  posix::ForkSafeMutex mutex_;
  FreeList free_;
  Descriptor lock_file_;
  pid_t lock_owner_ = 0;
};

/// No machine has memory at this address or above it.
inline constexpr std::uint64_t physical_address_limit = std::uint64_t{1} << 56;

}  // namespace tbuf::phys
