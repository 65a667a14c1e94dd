#include "tools/tbuf/conformance/check.h"

#include <algorithm>
#include <array>

namespace tbuf::conformance {
namespace {

// Physical pages may be scattered, so each contiguous piece is wrapped by itself.
template <class Visit>
void for_each_piece(TensorBuffer& buffer, Extent extent, const Visit& visit) {
  for (std::size_t done = 0; done < extent.size;) {
    const auto [address, contiguous] = buffer.device_address({0, extent.offset + done});
    require(contiguous > 0, "data_phy() gives no contiguous bytes");
    const std::size_t size = std::min(contiguous, extent.size - done);
    visit(*TensorBuffer::wrap_device(bytes_desc(size, "wrapped"), address, buffer.get_device()),
          Extent{done, size});
    done += size;
  }
}

volatile std::uint8_t* raw_pointer(TensorBuffer& buffer) {
  const std::uint64_t address = buffer.data().first;
  if (address == 0) throw Skip{"the device gives memory that the host cannot address"};
  return reinterpret_cast<volatile std::uint8_t*>(address);
}

}  // namespace

Subject Subject::on_peer() const {
  if (!peer) throw Skip{"there is no second device; name one with --peer", true};
  return {*peer, kind, device, patience};
}

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw Failure{otherwise};
}

void require_equal(const Bytes& actual, const Bytes& expected, const std::string& what) {
  if (actual == expected) return;
  require(actual.size() == expected.size(),
          concat(what, ": ", actual.size(), " bytes, not ", expected.size()));
  const auto [found, wanted] = std::ranges::mismatch(actual, expected);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) wrong += actual[i] != expected[i] ? 1 : 0;
  throw Failure{concat(what, ": byte ", found - actual.begin(), " is ", plugin::Hex{*found},
                       ", not ", plugin::Hex{*wanted}, " (", wrong, " of ", actual.size(),
                       " differ)")};
}

void optional_step(const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported && error.code() != ErrorCode::unavailable) throw;
    throw Skip{error.what()};
  }
}

TensorDesc bytes_desc(std::size_t size, const char* name) {
  return {name, {1, static_cast<std::int64_t>(size)}, DType::uint8};
}

Buffer host_buffer(const Device& device, std::size_t size) {
  Buffer buffer = TensorBuffer::create(bytes_desc(size, "host"), device, MemoryKind::host);
  if (buffer->get_location() == TensorBuffer::location_t::HOST_VIRT) return buffer;
  return TensorBuffer::create(*buffer->get_tensor(), Device::open("cpu"));
}

Bytes pattern(std::size_t size, std::uint32_t seed) {
  Bytes bytes(size);
  std::uint64_t state = (seed + std::uint64_t{1}) * 0x9e3779b97f4a7c15;
  for (std::uint8_t& byte : bytes) {
    state = state * 6364136223846793005 + 1442695040888963407;
    byte = static_cast<std::uint8_t>(state >> 56);
  }
  return bytes;
}

Bytes slice(const Bytes& bytes, std::size_t offset, std::size_t size) {
  return {bytes.data() + offset, bytes.data() + offset + size};
}

std::span<const Extent> awkward_extents() {
  static constexpr std::array<Extent, 8> extents{{{3, 13},
                                                  {0, 1},
                                                  {60, 10},
                                                  {256, 128},
                                                  {4090, 13},
                                                  {1001, 7001},
                                                  {specimen_size - 1, 1},
                                                  {0, specimen_size}}};
  return extents;
}

std::string describe(const char* call, Extent extent) {
  return concat(call, " of bytes [", extent.offset, ", ", extent.offset + extent.size, ")");
}

Bytes device_read(TensorBuffer& buffer) {
  Bytes bytes(buffer.get_tensor()->get_data_size());
  const Stream stream(buffer.get_device());
  buffer.copy_to_host(0, bytes.data(), bytes.size(), 0, stream);
  stream.synchronize();
  return bytes;
}

void device_write(TensorBuffer& buffer, std::size_t offset, const Bytes& bytes) {
  const Stream stream(buffer.get_device());
  buffer.copy_from_host(0, bytes.data(), bytes.size(), offset, stream);
  stream.synchronize();
}

Bytes address_read(TensorBuffer& buffer) {
  Bytes bytes(buffer.get_tensor()->get_data_size());
  for_each_piece(buffer, {0, bytes.size()}, [&](TensorBuffer& piece, Extent part) {
    piece.copy_to_host(0, bytes.data() + part.offset, part.size, 0);
  });
  return bytes;
}

void address_write(TensorBuffer& buffer, std::size_t offset, const Bytes& bytes) {
  for_each_piece(buffer, {offset, bytes.size()}, [&](TensorBuffer& piece, Extent part) {
    piece.copy_from_host(0, bytes.data() + part.offset, part.size, 0);
  });
}

Bytes raw_read(TensorBuffer& buffer, Extent extent) {
  const volatile std::uint8_t* from = raw_pointer(buffer) + extent.offset;
  Bytes bytes(extent.size);
  for (std::uint8_t& byte : bytes) byte = *from++;
  return bytes;
}

void raw_write(TensorBuffer& buffer, std::size_t offset, const Bytes& bytes) {
  volatile std::uint8_t* to = raw_pointer(buffer) + offset;
  for (const std::uint8_t byte : bytes) *to++ = byte;
}

Specimen::Specimen(const Subject& subject, std::size_t size, std::uint32_t seed)
    : buffer_(subject.create(bytes_desc(size))), expected_(pattern(size, seed)), seed_(seed << 16) {
  buffer_->copy_from_host(0, expected_.data(), size, 0);
}

void Specimen::expect(std::size_t offset, const Bytes& bytes) {
  std::ranges::copy(bytes, expected_.data() + offset);
}

Bytes Specimen::expect_new(Extent extent) {
  Bytes bytes = pattern(extent.size, ++seed_ + 0x8000);
  for (std::size_t i = 0; i < extent.size; ++i) {
    if (bytes[i] == expected_[extent.offset + i]) bytes[i] ^= 0x55;
  }
  expect(extent.offset, bytes);
  return bytes;
}

void Specimen::verify(const std::string& after) const {
  require_equal(device_read(*buffer_), expected_, concat("the device's side after ", after));
  Bytes fetched(expected_.size());
  buffer_->copy_to_host(0, fetched.data(), fetched.size(), 0);
  require_equal(fetched, expected_, concat("copy_to_host after ", after));
}

}  // namespace tbuf::conformance
