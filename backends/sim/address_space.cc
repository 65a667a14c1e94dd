#include "backends/sim/address_space.h"

#include <deque>
#include <map>
#include <mutex>

#include "backends/sim/report.h"

namespace tbuf::sim {
namespace {

// Not canonical on x86-64, and in the kernel's half on aarch64.
constexpr std::uint64_t first_address = 0x00d0'0000'0000'0000;
// Left after each allocation, so that an address a little too far hits nothing.
constexpr std::uint64_t gap = std::uint64_t{1} << 20;
constexpr std::size_t frees_remembered = 1024;

struct AddressSpace {
  std::mutex mutex;
  std::uint64_t next = first_address;
  std::map<std::uint64_t, std::shared_ptr<Allocation>> live;
  std::deque<Allocation::Identity> freed;
};

// It is never destroyed, since static buffers may outlive it.
AddressSpace& space() {
  static AddressSpace& all = *new AddressSpace;
  return all;
}

std::string uri_of(std::uint32_t ordinal) {
  return ordinal == 0 ? "sim" : plugin::concat("sim:", ordinal);
}

}  // namespace

Range reserve_addresses(std::uint64_t size) {
  const std::lock_guard hold(space().mutex);
  const Range addresses{space().next, space().next + size};
  space().next = addresses.widened(gap).end + gap;
  return addresses;
}

void publish(const std::shared_ptr<Allocation>& allocation) {
  const std::lock_guard hold(space().mutex);
  space().live.emplace(allocation->identity().addresses.begin, allocation);
}

void withdraw(const Allocation& allocation) {
  const std::lock_guard hold(space().mutex);
  space().live.erase(allocation.identity().addresses.begin);
  space().freed.push_back(allocation.identity());
  if (space().freed.size() > frees_remembered) space().freed.pop_front();
}

void lock_address_space() { space().mutex.lock(); }
void unlock_address_space() { space().mutex.unlock(); }

std::shared_ptr<Allocation> find_allocation(std::uint32_t ordinal, std::uint64_t address,
                                            std::uint64_t size, std::string_view name) {
  const auto fault = [&](const auto&... cause) {
    const Label label{std::string(name)};
    return Report(Bytes{{0, size}, label}, ", at address ", plugin::concat(plugin::Hex{address}),
                  ", ", cause...);
  };
  const std::lock_guard hold(space().mutex);
  if (const auto after = space().live.upper_bound(address); after != space().live.begin()) {
    const std::shared_ptr<Allocation>& allocation = std::prev(after)->second;
    const Allocation::Identity& owner = allocation->identity();
    const std::uint64_t offset = address - owner.addresses.begin;
    const std::uint64_t room = owner.addresses.size();
    if (offset < room && owner.ordinal != ordinal) {
      fault("lie in '", Text{owner.name}, "' on ", uri_of(owner.ordinal), ", not on ",
            uri_of(ordinal), "; wrap an address on the device that it came from")
          .refuse();
    }
    if (offset < room && size <= room - offset) return allocation;
    if (offset < room + gap) {
      fault("are out of range: they begin at byte ", offset, " of '", Text{owner.name},
            "', which has ", room, " bytes")
          .refuse();
    }
  }
  for (const Allocation::Identity& owner : space().freed) {
    if (!owner.addresses.contains(address)) continue;
    fault("lie in '", Text{owner.name},
          "', which its owner has freed; keep the owner alive while its address is in use")
        .refuse();
  }
  const bool was_given_out = Range{first_address, space().next}.contains(address);
  fault("are out of range: no allocation is there", was_given_out ? ", or it was freed" : "",
        "; take the address from data_phy() of a live buffer")
      .refuse();
}

}  // namespace tbuf::sim
