#pragma once

#include <mutex>
#include <set>
#include <vector>

#include "backends/phys/source.h"

namespace tbuf::phys {

/// Huge pages in a memfd. The kernel neither swaps nor compacts them, and since the mapping is
/// shared, a fork does not copy them: their physical addresses hold.
class HugeBlock : public Block {
 public:
  /// Takes `count` pages from the kernel's pool. Null if it has too few.
  static std::shared_ptr<HugeBlock> create(std::uint64_t page_size, std::uint64_t count);

  /// Maps a caller's memfd, which must be of huge pages.
  static Piece import_memfd(const tbuf_handle& handle, std::uint64_t size);

  /// Whether the kernel tells this process where its pages are.
  static bool are_addresses_shown();

  HugeBlock(Descriptor memfd, Mapping mapping, std::uint64_t page_size);

  bool has_address() const override { return !pages_.empty(); }
  Extent locate(std::uint64_t offset) const override;
  tbuf_identity identity(std::uint64_t offset) const override { return memfd_.identity(offset); }
  void export_as(tbuf_handle& handle, Range range) override;

  /// Where the extent begins in this block, if it is all here.
  std::optional<std::uint64_t> find(Extent extent) const;

  /// Whether a descriptor was made for the piece that begins there.
  bool was_exported(std::uint64_t offset) const;

 private:
  bool sort_pages();
  void export_dma_buf(tbuf_handle& handle, Range range) const;

  const Descriptor memfd_;
  const std::uint64_t page_size_;
  std::vector<std::uint64_t> pages_;  ///< Their addresses. Empty without the privilege.

  mutable std::mutex mutex_;
  std::set<std::uint64_t> exported_;
};

}  // namespace tbuf::phys
