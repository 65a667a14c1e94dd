// The layer's model of the cards' memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

namespace tbuf::xrt_layer {

/// Guards all of the layer.
std::recursive_mutex& layer_mutex();

/// Bytes in a bank, at an address that no other live allocation of that card has.
class Allocation {
 public:
  /// With `host_bytes` the card uses those, and has no copy. Throws std::bad_alloc, as XRT does, if
  /// the bank is full or not there.
  Allocation(unsigned card, unsigned bank, std::size_t size, std::byte* host_bytes);
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  const unsigned card;
  const unsigned bank;
  const std::size_t size;
  const std::uint64_t address;

  std::byte* bytes() const { return bytes_; }

  /// From now on a mapping is a cache of these bytes, which holds every line and evicts none. A
  /// line is dirty once its bytes change. `host` is that mapping.
  void put_behind_cache(const std::byte* host);
  /// Moves bytes between the mapping that begins at `host` and the card, by DMA or as Linux
  /// maintains an Arm cache.
  void sync(std::byte* host, std::size_t offset, std::size_t length, bool to_card);

 private:
  std::vector<std::byte> when_clean_;
  std::vector<std::byte> copy_;
  std::byte* bytes_;
};

/// Whole pages of host memory.
class Pages {
 public:
  /// Maps the file, or new memory if it is negative.
  Pages(std::size_t size, int file);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  std::byte* bytes() const { return bytes_; }

  /// A memfd of these very pages, which stands in for a dma-buf and is closed with them.
  int descriptor();

 private:
  std::size_t size_;
  std::byte* bytes_;
  int descriptor_ = -1;
};

}  // namespace tbuf::xrt_layer
