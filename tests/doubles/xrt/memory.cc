#include "tests/doubles/xrt/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <system_error>

#include "tbuf/abi/failure.h"
#include "tests/doubles/xrt/design.h"
#include "tests/doubles/xrt/layer.h"

namespace tbuf::xrt_layer {
namespace {

constexpr std::uint64_t page = 4096;
constexpr std::byte never_written{0xCD};

/// By address.
std::map<std::uint64_t, const Allocation*>& allocations_of(unsigned card) {
  static auto& cards = *new std::map<unsigned, std::map<std::uint64_t, const Allocation*>>;
  return cards[card];
}

/// The first gap that fits, with a page to spare so that an overrun reaches no neighbour.
std::uint64_t find_room(unsigned card, unsigned bank, std::size_t size) {
  if (bank >= banks.size() || !banks[bank].is_used || size > bank_size) throw std::bad_alloc();
  std::uint64_t address = bank_base(bank);
  const auto& taken = allocations_of(card);
  for (auto next = taken.lower_bound(address);
       next != taken.end() && next->first < address + size + page; ++next) {
    address = (next->first + next->second->size + 2 * page - 1) / page * page;
  }
  if (address + size > bank_base(bank) + bank_size) throw std::bad_alloc();
  return address;
}

template <class Result>
Result checked(Result result, Result failure) {
  if (result == failure) throw std::system_error(errno, std::generic_category());
  return result;
}

/// Leaves equal bytes alone: threads may sync what others read, and DMA is no race.
void move_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  if (std::memcmp(to, from, size) != 0) std::memcpy(to, from, size);
}

}  // namespace

std::recursive_mutex& layer_mutex() {
  static auto& mutex = *new std::recursive_mutex;
  return mutex;
}

Allocation::Allocation(unsigned card, unsigned bank, std::size_t size, std::byte* host_bytes)
    : card(card),
      bank(bank),
      size(size),
      address(find_room(card, bank, size)),
      copy_(host_bytes != nullptr ? 0 : size, never_written),
      bytes_(host_bytes != nullptr ? host_bytes : copy_.data()) {
  allocations_of(card)[address] = this;
}

Allocation::~Allocation() { allocations_of(card).erase(address); }

void Allocation::put_behind_cache(const std::byte* host) {
  when_clean_.assign(host, host + size);
  std::ranges::copy(when_clean_, bytes_);
}

void Allocation::sync(std::byte* host, std::size_t offset, std::size_t length, bool to_card) {
  if (when_clean_.empty()) {
    return to_card ? move_bytes(bytes_ + offset, host + offset, length)
                   : move_bytes(host + offset, bytes_ + offset, length);
  }
  constexpr std::size_t line = 64;
  for (std::size_t at = offset / line * line; at < offset + length; at += line) {
    const std::size_t count = std::min(line, size - at);
    const bool is_cut = at < offset || at + count > offset + length;
    if ((to_card || is_cut) && std::memcmp(host + at, &when_clean_[at], count) != 0) {
      std::memcpy(bytes_ + at, host + at, count);
    }
    if (!to_card) move_bytes(host + at, bytes_ + at, count);
    std::memcpy(&when_clean_[at], host + at, count);
  }
}

std::span<std::byte> card_bytes(unsigned card, std::uint64_t address, std::size_t size) {
  const std::lock_guard lock(layer_mutex());
  const auto after = allocations_of(card).upper_bound(address);
  if (after != allocations_of(card).begin()) {
    const Allocation& allocation = *std::prev(after)->second;
    const std::uint64_t offset = address - allocation.address;
    if (offset + size <= allocation.size) return {allocation.bytes() + offset, size};
  }
  throw std::out_of_range(
      plugin::concat("no object holds ", size, " bytes at ", plugin::Hex{address}));
}

Pages::Pages(std::size_t size, int file)
    : size_(size),
      bytes_(static_cast<std::byte*>(
          checked(::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                         file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0),
                  MAP_FAILED))),
      descriptor_(file < 0 ? -1 : ::fcntl(file, F_DUPFD_CLOEXEC, 0)) {}

Pages::~Pages() {
  ::munmap(bytes_, size_);
  if (descriptor_ >= 0) ::close(descriptor_);
}

int Pages::descriptor() {
  if (descriptor_ < 0) {
    descriptor_ = checked(::memfd_create("xrt-layer", MFD_CLOEXEC), -1);
    checked<ssize_t>(::pwrite(descriptor_, bytes_, size_, 0), -1);
    checked(::mmap(bytes_, size_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor_, 0),
            MAP_FAILED);
  }
  return descriptor_;
}

}  // namespace tbuf::xrt_layer
