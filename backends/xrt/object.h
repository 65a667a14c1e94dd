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

/// Thread-safe. Offsets count from the start of the xrt::bo: sub-buffers are never made, since XRT
/// gives nested ones the wrong address and device-only memory none.
class Object {
 public:
  /// `may_be_nested` says that it could be a caller's sub-buffer.
  Object(xrt::bo object, bool may_be_nested);

  xrt::bo& native() { return object_; }
  std::uint64_t address() const { return address_; }
  std::uint64_t size() const { return size_; }
  /// Null for device-only memory.
  std::byte* host() const { return host_; }
  /// TBUF_MEMORY_* flags of the mapping.
  std::uint32_t flags() const { return flags_; }

  /// Whether the copy engine, if the card has one, can be trusted with it from this offset on.
  bool suits_copy_engine(std::uint64_t offset) const;
  void use_bounce(std::shared_ptr<Bounce> bounce) { bounce_ = std::move(bounce); }
  Bounce* bounce() const { return bounce_.get(); }

  /// It never overwrites a gap, on either side.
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
  void read_unmapped(std::uint64_t offset, std::uint64_t size, std::byte* to);
  void write_unmapped(std::uint64_t offset, std::uint64_t size, const std::byte* from);
  bool bounces(std::uint64_t end) const;
  [[noreturn]] void refuse_device_only() const;

  xrt::bo object_;
  std::uint64_t address_;
  std::uint64_t size_;
  std::byte* host_;
  std::uint32_t flags_;
  bool may_be_nested_;
  std::shared_ptr<Bounce> bounce_;
};

/// Copies whole blocks with the card's engine.
void copy_blocks(xrt::bo& to, std::uint64_t to_offset, const xrt::bo& from,
                 std::uint64_t from_offset, std::uint64_t size);

}  // namespace tbuf::xrt_backend
