#pragma once

#include <xrt/xrt_device.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "backends/posix/fork_safe_mutex.h"
#include "backends/posix/inode_table.h"
#include "backends/xrt/object.h"

namespace tbuf::xrt_backend {

/// What the devices of one card share, whatever their bank: XRT's handle, and the objects on it.
/// Thread-safe.
class Card {
 public:
  static std::shared_ptr<Card> open(std::uint32_t index);

  explicit Card(std::uint32_t index);

  xrt::device& native() { return device_; }
  const std::string& description() const { return description_; }
  bool is_noop() const { return is_noop_; }
  bool is_embedded() const { return is_embedded_; }
  bool has_copy_engine() const { return has_copy_engine_; }
  /// On a "NoDMA" platform only the copy engine moves bytes between the host and the card.
  bool lacks_dma() const { return lacks_dma_; }

  /// The one xrt::bo of each dma-buf that was imported or exported. The kernel gives every import
  /// the same GEM handle and does not count them, so a second xrt::bo would close the first's.
  posix::InodeTable<xrt::bo_impl>& dma_bufs() { return dma_bufs_; }

  /// Holds the object until it is removed.
  Object& add(xrt::bo object, Origin origin);
  void remove(const Object& object);

  /// Gives a mirrored object a bounce object too. Returns null if the card has no copy engine, or
  /// no room for one.
  Bounce* lend_bounce(Object& object);

  /// The object that holds all these bytes. Throws `unsupported` if none is known to.
  std::shared_ptr<Object> find(std::uint64_t address, std::uint64_t size) const;

 private:
  std::shared_ptr<Bounce> share_bounce(std::uint32_t bank);

  xrt::device device_;
  std::string description_;
  bool is_noop_;
  bool is_embedded_;
  bool has_copy_engine_;
  bool lacks_dma_;
  posix::InodeTable<xrt::bo_impl> dma_bufs_;

  mutable posix::ForkSafeMutex mutex_;
  std::multimap<std::uint64_t, std::shared_ptr<Object>> objects_;  ///< By address.
  /// It goes with the last object that uses it, since a card that holds any takes no new xclbin.
  std::weak_ptr<Bounce> bounce_;
};

}  // namespace tbuf::xrt_backend
