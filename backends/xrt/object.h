// One buffer object, and the ways to its bytes.
#pragma once

#include <xrt/xrt_bo.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "backends/regions/rows.h"
#include "tbuf/abi/backend.h"

namespace tbuf::xrt_backend {

using regions::Rows;

/// A card's copy engine moves whole, aligned blocks. It is also the cache line of Zynq and Versal.
inline constexpr std::uint64_t block_size = 64;

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

/// A mapped object through which the copy engine takes bytes to and from device-only ones, and
/// reads rows together with their gaps.
struct Bounce {
  static constexpr std::uint64_t size = 1 << 20;

  std::mutex mutex;
  xrt::bo object;
};

enum class Origin {
  allocated,
  pinned,    ///< It is over a caller's host pointer.
  imported,  ///< It is a dma-buf.
  adopted,   ///< It is a caller's xrt::bo, and so may be a sub-buffer.
};

/// Thread-safe. Offsets count from the start of the xrt::bo: sub-buffers are never made, since XRT
/// gives nested ones the wrong address and device-only memory none.
class Object {
 public:
  Object(xrt::bo object, Origin origin, bool is_embedded);

  xrt::bo& native() { return object_; }
  std::uint64_t address() const { return address_; }
  std::uint64_t size() const { return size_; }
  bool is_allocation() const { return origin_ == Origin::allocated; }
  /// Null for device-only memory.
  std::byte* host() const { return host_; }
  /// TBUF_MEMORY_* flags of the mapping.
  std::uint32_t flags() const { return flags_; }
  /// Whether the process frees its pages, where the driver would keep its own for a dma-buf.
  bool has_process_pages() const { return has_process_pages_; }

  /// Whether the copy engine, if the card has one, can be trusted with it from this offset on.
  bool suits_copy_engine(std::uint64_t offset) const;
  void use_bounce(std::shared_ptr<Bounce> bounce) { bounce_ = std::move(bounce); }
  Bounce* bounce() const { return bounce_.get(); }

  /// It overwrites no gap but padding. Send a mirror's padding only after a fetch or
  /// `prepare_write` has made it the card's.
  void sync(const Rows& rows, tbuf_direction direction);
  /// Keeps a later flush of these rows from harming their neighbours.
  void prepare_write(const Rows& rows);

  // These two reach the device's side. A mapping's bytes in those rows end up equal to it. A single
  // row needs no strides.
  void read(const Rows& rows, std::byte* to, const std::uint64_t* host_strides = nullptr);
  void write(const Rows& rows, const std::byte* from, const std::uint64_t* host_strides = nullptr);

  /// Whether the copy engine could read these rows, and their gaps are short enough to read too.
  bool suits_gather(const Rows& rows) const;
  /// Reads the card's side of the rows in a few large copies, and leaves the mapping alone.
  void gather(Bounce& bounce, const Rows& rows, std::byte* to, const std::uint64_t* host_strides);

 private:
  void scatter(const Rows& rows, const std::byte* from, const std::uint64_t* host_strides);
  void read_unmapped(std::uint64_t offset, std::uint64_t size, std::byte* to);
  void write_unmapped(std::uint64_t offset, std::uint64_t size, const std::byte* from);
  bool bounces(std::uint64_t end) const;
  [[noreturn]] void refuse_device_only() const;

  xrt::bo object_;
  std::uint64_t address_;
  std::uint64_t size_;
  std::byte* host_;
  bool has_cache_to_maintain_;
  std::uint32_t flags_;
  bool has_process_pages_;
  Origin origin_;
  std::shared_ptr<Bounce> bounce_;
};

void sync_object(xrt::bo& object, std::uint64_t offset, std::uint64_t size,
                 tbuf_direction direction);

/// Copies whole blocks with the card's engine.
void copy_blocks(xrt::bo& to, std::uint64_t to_offset, const xrt::bo& from,
                 std::uint64_t from_offset, std::uint64_t size);

}  // namespace tbuf::xrt_backend
