// The backend's parts that need no device.
#include <gmock/gmock.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <random>

#include "backends/phys/cache.h"
#include "backends/phys/free_list.h"
#include "backends/phys/iomem.h"
#include "backends/phys/uncached.h"
#include "backends/posix/inode_table.h"

namespace tbuf::phys {
namespace {

using testing::ElementsAre;

std::vector<std::uintptr_t> lines_of(std::uintptr_t first, std::uint64_t size) {
  std::vector<std::uintptr_t> lines;
  cache::for_each_line(first, size, 64, [&](std::uintptr_t line) { lines.push_back(line); });
  return lines;
}

// An eventfd has the anonymous inode that every dma-buf had before Linux 5.3.
TEST(InodeTable, SharesOnlyAmongDescriptorsOfAFileWithItsOwnInode) {
  posix::InodeTable<int> table;
  const auto state_of = [&](const Descriptor& file) {
    return table.share(file.identity(0), [] { return std::make_shared<int>(); });
  };
  const Descriptor memfd(memfd_create("frame", 0));
  EXPECT_EQ(state_of(memfd), state_of(Descriptor::duplicate(memfd.get())));
  EXPECT_NE(state_of(Descriptor(eventfd(0, 0))), state_of(Descriptor(eventfd(0, 0))));
}

TEST(Cache, VisitsTheLinesOfTheRangeAndNoOthers) {
  EXPECT_THAT(lines_of(60, 10), ElementsAre(0, 64));
  EXPECT_THAT(lines_of(64, 64), ElementsAre(64));
  EXPECT_THAT(lines_of(127, 1), ElementsAre(64));
  EXPECT_THAT(lines_of(1 << 30, 65), ElementsAre(1 << 30, (1 << 30) + 64));
}

TEST(Cache, InstructionsRunInUserSpaceAndKeepTheBytes) {
  EXPECT_TRUE(std::has_single_bit(cache::granule()));
  EXPECT_GE(cache::granule(), 16);
  std::vector<std::byte> bytes(1000, std::byte{7});
  cache::clean(bytes.data(), {3, 900});
  cache::clean_and_invalidate(bytes.data(), {3, 900});
  EXPECT_THAT(bytes, testing::Each(std::byte{7}));
}

TEST(Uncached, MovesExactlyTheRangeAtEveryAlignment) {
  using Bytes = std::array<std::uint8_t, 96>;
  Bytes pattern;
  std::iota(pattern.begin(), pattern.end(), 1);
  for (std::size_t offset = 0; offset <= 32; ++offset) {
    for (std::size_t size = 0; size <= 50; ++size) {
      alignas(16) Bytes mapped{};
      auto* const first = reinterpret_cast<std::byte*>(mapped.data() + offset);
      Bytes expected{};
      std::copy_n(&pattern[1], size, &expected[offset]);
      uncached::write(first, &pattern[1], size);
      ASSERT_EQ(mapped, expected) << size << " bytes at " << offset;

      Bytes fetched{};
      uncached::read(&fetched[offset], first, size);
      ASSERT_EQ(fetched, expected) << size << " bytes at " << offset;

      std::fill_n(&expected[offset], size, 0xAB);
      uncached::fill(first, 0xAB, size);
      ASSERT_EQ(mapped, expected) << size << " bytes at " << offset;
    }
  }
}

TEST(FreeList, UsesOnlyTheWholeUnitsOfItsRange) {
  const FreeList list(100, 1000, 256);
  EXPECT_EQ(list.find(768), 256);
  EXPECT_EQ(list.find(769), std::nullopt);
  EXPECT_EQ(list.find(UINT64_MAX), std::nullopt);
  EXPECT_EQ(list.find(1, 257), 512);
  EXPECT_EQ(FreeList(100, 300, 256).largest(), 0);
}

TEST(FreeList, AgreesWithAMapOfEveryUnit) {
  constexpr std::uint64_t unit = 256;
  std::string used(64, '.');
  FreeList list(0, used.size() * unit, unit);
  std::vector<std::pair<std::uint64_t, std::uint64_t>> pieces;
  std::mt19937 random(1);
  const auto units = [](std::uint64_t size) { return (size + unit - 1) / unit; };
  for (int step = 0; step < 5000; ++step) {
    if (!pieces.empty() && random() % 2 == 0) {
      std::swap(pieces[random() % pieces.size()], pieces.back());
      const auto [address, size] = pieces.back();
      pieces.pop_back();
      list.give_back(address, size);
      used.replace(address / unit, units(size), units(size), '.');
      continue;
    }
    const std::uint64_t size = 1 + random() % (8 * unit);
    const std::uint64_t lowest = random() % 32;
    const std::size_t expected = used.find(std::string(units(size), '.'), lowest);
    const std::optional<std::uint64_t> address = list.find(size, lowest * unit);
    ASSERT_EQ(address ? *address / unit : std::string::npos, expected) << used;
    if (!address) continue;
    list.take(*address, size);
    pieces.emplace_back(*address, size);
    used.replace(expected, units(size), units(size), '#');
  }
}

TEST(Iomem, TellsReservedMemoryFromTheKernels) {
  const std::string table =
      "00000000-3ecfffff : System RAM\n"
      "  00210000-0126ffff : Kernel code\n"
      "  30000000-30ffffff : reserved\n"
      "  31000000-31ffffff : reserved\n"
      "3ed00000-3ee47fff : reserved\n"
      "3ee48000-7fefffff : System RAM\n"
      "a0000000-a000ffff : a0000000.bram bram@a0000000\n";
  EXPECT_EQ(memory_use(table, {0x1000000, 4096}), MemoryUse::kernel_ram);
  EXPECT_EQ(memory_use(table, {0x30000000, 0x2000000}), MemoryUse::reserved_ram);
  EXPECT_EQ(memory_use(table, {0x30000000, 0x2000001}), MemoryUse::kernel_ram);
  EXPECT_EQ(memory_use(table, {0x3ed00000, 0x148000}), MemoryUse::outside_ram);
  EXPECT_EQ(memory_use(table, {0x3ed00000, 0x148001}), MemoryUse::kernel_ram);
  EXPECT_EQ(memory_use(table, {0xa0000000, 4096}), MemoryUse::outside_ram);
  EXPECT_EQ(memory_use("00000000-00000000 : System RAM\n", {0, 4096}), MemoryUse::unknown);
}

}  // namespace
}  // namespace tbuf::phys
