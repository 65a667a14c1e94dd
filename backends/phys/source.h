// Where a phys device's memory comes from. Each source has a file, and a pair of functions here.
#pragma once

#include <algorithm>
#include <memory>

#include "backends/phys/block.h"
#include "backends/phys/cache.h"
#include "tbuf/abi/backend_adapter.h"

namespace tbuf::phys {

/// Some bytes of a block, which they keep mapped.
struct Piece {
  std::shared_ptr<Block> block;
  Range range;
};

/// Thread-safe.
class Source {
 public:
  Source(std::string description, std::uint64_t granularity)
      : description_(std::move(description)), granularity_(granularity) {}
  virtual ~Source() = default;

  const std::string& description() const { return description_; }
  std::uint64_t sync_granularity() const { return granularity_; }

  /// Whether what it allocates has a physical address.
  virtual bool has_addresses() const = 0;

  virtual Piece allocate(std::uint64_t size) = 0;
  /// Undoes `allocate`.
  virtual void release(const Piece& piece) = 0;
  /// The memory at a physical address. Throws `unsupported` unless this source holds all of it.
  virtual Piece reach(Extent extent) = 0;
  /// Exports a piece that `allocate` gave.
  virtual void export_as(tbuf_handle& handle, const Piece& piece) {
    piece.block->export_as(handle, piece.range);
  }

 private:
  std::string description_;
  std::uint64_t granularity_;
};

/// What allocations are aligned and rounded to, so that no two share a cache line.
inline std::uint64_t allocation_unit() { return std::max<std::uint64_t>(256, cache::granule()); }

/// The URI's `cached` option.
inline bool wants_cached(const plugin::Uri& uri, bool by_default) {
  return uri.text("cached") ? uri.flag("cached") : by_default;
}

// Listing reads sysfs, and opens no device.

void list_huge_pages(const plugin::DeviceList& list);
std::unique_ptr<Source> open_huge_pages(const plugin::Uri& uri);

void list_dev_mem(const plugin::DeviceList& list);
std::unique_ptr<Source> open_dev_mem(const plugin::Uri& uri);

void list_uio(const plugin::DeviceList& list);
std::unique_ptr<Source> open_uio(const plugin::Uri& uri);

void list_u_dma_buf(const plugin::DeviceList& list);
bool names_u_dma_buf(std::string_view selector);
std::unique_ptr<Source> open_u_dma_buf(const plugin::Uri& uri);

void list_heaps(const plugin::DeviceList& list);
std::unique_ptr<Source> open_heap(const plugin::Uri& uri);

}  // namespace tbuf::phys
