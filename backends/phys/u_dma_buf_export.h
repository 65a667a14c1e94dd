#pragma once

#include <map>
#include <memory>

#include "backends/phys/region.h"

namespace tbuf::phys {

/// A u-dma-buf region, whose buffers can go to other drivers as dma-bufs. A dma-buf is whole pages
/// and syncs whole, so a buffer of a page or more has pages of its own.
class ExportingRegion : public Source {
 public:
  /// `file` is the region's device, opened as it was for the mapping.
  ExportingRegion(std::shared_ptr<Region> region, Descriptor file);

  bool has_addresses() const override { return region_->has_addresses(); }
  Piece allocate(std::uint64_t size) override;
  /// An exported piece stays taken until its dma-buf has ended, even if this device closes first.
  void release(const Piece& piece) override;
  Piece reach(Extent extent) override { return region_->reach(extent); }
  void export_as(tbuf_handle& handle, const Piece& piece) override;

 private:
  Descriptor make_dma_buf(Range range) const;

  const std::shared_ptr<Region> region_;
  const Descriptor file_;

  posix::ForkSafeMutex mutex_;
  /// By offset. A piece has one, so that the core knows all its imports for the same memory.
  std::map<std::uint64_t, Descriptor> dma_bufs_;
};

}  // namespace tbuf::phys
