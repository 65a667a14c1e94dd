#pragma once

#include <cstdint>

#include "backends/phys/system.h"
#include "backends/regions/rows.h"

namespace tbuf::phys {

using regions::Rows;

/// Bytes of a block.
struct Range {
  std::uint64_t offset;
  std::uint64_t size;

  std::uint64_t end() const { return offset + size; }
};

/// A physical address, and the bytes that are contiguous from it.
struct Extent {
  std::uint64_t address;
  std::uint64_t size;
};

/// One mapping of memory that a device reaches too. A subclass says where it lies, and how the
/// caches are maintained if not by the processor's own instructions. Thread-safe.
class Block {
 public:
  Block(Mapping mapping, bool cached) : mapping_(std::move(mapping)), cached_(cached) {}
  virtual ~Block() = default;

  std::byte* data() const { return mapping_.data(); }
  std::uint64_t size() const { return mapping_.size(); }
  bool is_cached() const { return cached_; }
  bool is_writable() const { return mapping_.is_writable(); }

  /// If not, `locate` throws the reason.
  virtual bool has_address() const = 0;
  virtual Extent locate(std::uint64_t offset) const = 0;

  /// Names the memory that begins at `offset`, alike for every mapping of it.
  virtual tbuf_identity identity(std::uint64_t offset) const = 0;

  /// How far a sync may widen.
  virtual std::uint64_t sync_granularity() const;
  /// Lets the device see what the host wrote. It may write back other lines between the rows, as
  /// the cache itself may at any time.
  virtual void flush(const Rows& rows);
  /// Lets the host see what the device wrote, and keeps what the host wrote in other granules.
  virtual void invalidate(const Rows& rows);

  // One of the next two comes before the host writes the rows, and the third comes once after it.

  virtual void prepare_modify(const Rows& rows) { invalidate(rows); }
  /// Keeps the flush from putting stale neighbours back in memory.
  virtual void prepare_write(const Rows& rows);
  virtual void finish_write(const Rows& rows) { flush(rows); }

  /// Fills the handle's `value` and `offset`.
  virtual void export_as(tbuf_handle& handle, Range range) = 0;

  // These reach the device's side, so they maintain the caches themselves. A single row needs no
  // strides.
  void read(const Rows& from, void* to, const std::uint64_t* host_strides);
  void write(const Rows& to, const void* from, const std::uint64_t* host_strides);
  void fill(const Rows& to, std::uint8_t value);

 private:
  Mapping mapping_;
  bool cached_;
};

}  // namespace tbuf::phys
