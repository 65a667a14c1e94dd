// Allocation, and what a buffer says about itself.
#include <future>

#include "tools/tbuf/conformance/check.h"

namespace tbuf::conformance {
namespace {

using Location = TensorBuffer::location_t;
using Address = std::pair<std::uint64_t, std::size_t>;

constexpr std::size_t alignment = 256;
constexpr std::size_t mebibyte = std::size_t{1} << 20;
constexpr std::initializer_list<std::size_t> sizes = {1, 255, 256, 4097, 70'001};

void location_and_pointer(const Subject& subject) {
  for (const std::size_t size : sizes) {
    const Buffer buffer = subject.create(bytes_desc(size));
    const Location location = buffer->get_location();
    const auto [pointer, room] = buffer->data();
    if (location >= Location::DEVICE_0) {
      require(subject.kind == MemoryKind::device, "the host cannot address the memory");
      require(pointer == 0 && room == 0, "device memory has a host pointer");
      continue;
    }
    require(pointer != 0 && room == size, concat("data() gives ", room, " of ", size, " bytes"));
    require(pointer % alignment == 0,
            concat("data() is ", plugin::Hex{pointer}, ", not a multiple of ", alignment));
    require(location != Location::HOST_VIRT || buffer->data_phy() == Address{},
            "host memory has a device address");
  }
}

void device_addresses(const Subject& subject) {
  std::vector<Buffer> buffers;
  std::vector<Address> taken;
  for (const std::size_t size : sizes) {
    TensorBuffer& buffer = *buffers.emplace_back(subject.create(bytes_desc(size)));
    for (std::size_t offset = 0; offset < size; offset += taken.back().second) {
      Address piece;
      optional_step([&] { piece = buffer.device_address({0, offset}); });
      const auto [address, room] = piece;
      const std::string what = concat("the address ", plugin::Hex{address}, " of byte ", offset);
      require(room > 0 && room <= size - offset, concat(what, " has ", room, " contiguous bytes"));
      require(offset > 0 || address % alignment == 0,
              concat(what, " is not a multiple of ", alignment));
      require(buffer.device_address({0, offset + room - 1}) == Address{address + room - 1, 1},
              concat(what, " is not followed by the ", room, " bytes that it claims"));
      for (const auto& [other, other_room] : taken) {
        require(address + room <= other || other + other_room <= address,
                concat(what, " is also that of other live bytes"));
      }
      taken.push_back(piece);
    }
  }
}

void allocations_are_separate(const Subject& subject) {
  std::vector<Specimen> specimens;
  std::uint32_t seed = 0;
  for (int round = 0; round < 2; ++round) {
    for (const std::size_t size : sizes) specimens.emplace_back(subject, size, ++seed);
    // The next round fills the holes.
    specimens.erase(specimens.begin() + 3);
    specimens.erase(specimens.begin());
  }
  for (const Specimen& specimen : specimens) specimen.verify("other buffers were written");
}

void release_frees(const Subject& subject) {
  for (int round = 0; round < 40; ++round) subject.create(bytes_desc(mebibyte));
  Specimen(subject).verify("40 MiB were allocated and freed");
}

void several_pages(const Subject& subject) {
  constexpr Extent middle{mebibyte - 5, mebibyte + 11};
  Specimen specimen(subject, 2 * mebibyte + 4099);
  const Bytes bytes = specimen.expect_new(middle);
  device_write(*specimen, middle.offset, bytes);
  specimen.verify(describe("a queued write", middle));
}

void empty_tensors(const Subject& subject) {
  const TensorDesc desc("empty", {0, 4}, DType::float32);
  const Buffer from = subject.create(desc);
  const Buffer to = subject.create(desc.with_dtype(DType::int8));
  const Stream stream(subject.device);
  from->sync_for_write();
  from->fill_bytes(1, stream);
  TensorBuffer::copy_tensor_buffer(from.get(), to.get());
  TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, stream);
  stream.synchronize();
  to->sync_for_read();
  require(from->read<float>().empty(), "an empty tensor has elements");
  require(*from->get_tensor() == desc, "an empty tensor lost its description");
}

void several_threads(const Subject& subject) {
  const auto work = [&](std::uint32_t seed) {
    for (const Extent extent : awkward_extents()) {
      Specimen specimen(subject, specimen_size, seed);
      device_write(*specimen, extent.offset, specimen.expect_new(extent));
      specimen.verify("a write beside other threads");
    }
  };
  std::vector<std::future<void>> threads;
  for (const std::uint32_t seed : {1, 2, 3, 4}) {
    threads.push_back(std::async(std::launch::async, work, seed));
  }
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace

std::vector<Check> memory_checks() {
  return {
      {"location and pointer", every_kind(), location_and_pointer},
      {"device addresses", {MemoryKind::shared, MemoryKind::device}, device_addresses},
      {"allocations are separate", every_kind(), allocations_are_separate},
      {"freed memory comes back", every_kind(), release_frees},
      {"a buffer of many pages", every_kind(), several_pages},
      {"empty tensors", every_kind(), empty_tensors},
      {"several threads", every_kind(), several_threads},
  };
}

}  // namespace tbuf::conformance
