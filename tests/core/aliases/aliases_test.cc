// Bytes that have several names: a memfd, its mappings and pointers into those, or a mirror.
#include <gtest/gtest.h>
#include <tbuf/tbuf.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <thread>
#include <vector>

#include "tests/conformance/planted_backend.h"

namespace tbuf {
namespace {

using Buffer = std::unique_ptr<TensorBuffer>;

TensorDesc bytes(std::int64_t count) { return {"bytes", {1, count}, DType::uint8}; }

std::uint8_t* pointer_of(const Buffer& buffer) {
  return reinterpret_cast<std::uint8_t*>(buffer->data().first);
}

Buffer import_of(const Buffer& buffer) {
  const MemoryHandle handle = buffer->export_memory(MemoryHandle::Type::memfd);
  Buffer imported = TensorBuffer::import_memory(*buffer->get_tensor(), handle, Device::open("cpu"));
  close(static_cast<int>(handle.value));
  return imported;
}

class Aliases : public testing::Test {
 protected:
  Buffer zeros(std::int64_t count) const {
    Buffer buffer = TensorBuffer::create(bytes(count), shareable_);
    buffer->fill_bytes(0);
    return buffer;
  }

  Device shareable_ = Device::open("cpu?shareable=1&pool=1M");
  Stream late_{Device::open("sim?latency=600000000")};  // Its work runs only when it is waited for.
};

TEST_F(Aliases, AnImportWaitsForWorkOnAPointerIntoAnotherMapping) {
  const Buffer owner = zeros(256);
  const Buffer by_pointer = TensorBuffer::wrap_host(bytes(8), pointer_of(owner) + 100);
  const Buffer by_address = TensorBuffer::wrap_device(
      bytes(8), owner->device_address({0, 200}).first, Device::open("cpu"));
  by_pointer->fill_bytes(1, late_);
  const Buffer imported = import_of(owner);
  EXPECT_EQ(imported->read<std::uint8_t>(107, 1)[0], 1);
  by_address->fill_bytes(2, late_);
  EXPECT_EQ(imported->read<std::uint8_t>(200, 1)[0], 2);
}

TEST_F(Aliases, AHostCopyWaitsForWorkOnAnotherMappingOfItsPointer) {
  const Buffer owner = zeros(256);
  const Buffer imported = import_of(owner);
  const Buffer target = zeros(8);
  owner->fill_bytes(3, late_);
  target->copy_from_host(0, pointer_of(imported) + 100, 8, 0);
  EXPECT_EQ(target->read<std::uint8_t>()[7], 3);
}

TEST_F(Aliases, AHostCopyMayOverlapThroughAnotherMapping) {
  constexpr std::size_t size = 1 << 16;
  const Buffer owner = zeros(size + 1);
  std::vector<std::uint8_t> values(size);
  std::iota(values.begin(), values.end(), 0);
  owner->copy_from_host(0, values.data(), size, 0);
  const Buffer imported = import_of(owner);
  owner->copy_from_host(0, pointer_of(imported), size, 1);
  EXPECT_TRUE(std::ranges::equal(owner->read<std::uint8_t>(1), values));
}

TEST_F(Aliases, AFileThatThePoolUsesAgainDoesNotRaceWithItsPast) {
  const Device sim = Device::open("sim:1?latency=0");
  const Stream first(sim);
  const Stream second(sim);
  Buffer buffer = zeros(256);
  buffer->fill_bytes(1, first);
  buffer.reset();
  // The program has not waited for the fill, so sim counts it as running even after it has ended.
  while (shareable_.statistics().bytes_pooled == 0) std::this_thread::yield();
  buffer = TensorBuffer::create(bytes(256), shareable_);
  ASSERT_EQ(shareable_.statistics().pool_hits, 1);
  buffer->fill_bytes(2, second);
  EXPECT_EQ(buffer->read<std::uint8_t>()[0], 2);
}

TEST(Mirror, QueuedCopiesOfShortRunsLeaveItToTheCaller) {
  register_backend(conformance::planted_backend());
  const Device planted = Device::open("planted");
  const Stream stream(planted);
  const Buffer buffer = TensorBuffer::create(bytes(16), planted);
  buffer->fill_bytes(0);
  const Buffer every_other = buffer->view(bytes(8).with_strides({16, 2}));
  std::vector<std::uint8_t> read(8);
  buffer->fill_bytes(1, stream);
  every_other->copy_to_host(0, read.data(), read.size(), 0, stream);
  every_other->fill_bytes(2, stream);
  stream.synchronize();
  EXPECT_EQ(std::ranges::count(read, 1), 8);
  EXPECT_EQ(std::count(pointer_of(buffer), pointer_of(buffer) + 16, 0), 16);
  EXPECT_EQ(std::ranges::count(buffer->read<std::uint8_t>(), 2), 8);
  EXPECT_EQ(std::ranges::count(buffer->read<std::uint8_t>(), 1), 8);
}

}  // namespace
}  // namespace tbuf
