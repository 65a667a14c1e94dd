// copy_tensor_buffer between every two backends and memory kinds. Sources are filled, and results
// read, on the device's side, so a copy that leaves out a sync gives wrong bytes.
#include <gtest/gtest.h>

#include <cstring>

#include "tests/backends/places.h"

namespace tbuf {
namespace {

/// The same bytes as the device has them.
Buffer device_side(TensorBuffer& buffer) {
  const TensorDesc& desc = *buffer.get_tensor();
  if (buffer.get_location() == TensorBuffer::location_t::HOST_VIRT) return buffer.view(desc);
  return TensorBuffer::wrap_device(desc, buffer.data_phy().first, buffer.get_device());
}

Buffer holding(const Place& place, const TensorDesc& desc, const Bytes& bytes) {
  Buffer buffer = place.create(desc);
  buffer->fill_bytes(0xEE);
  device_side(*buffer)->copy_from_host(0, bytes.data(), bytes.size(), 0);
  return buffer;
}

Bytes contents(TensorBuffer& buffer) {
  Bytes bytes(buffer.get_tensor()->get_data_size());
  device_side(buffer)->copy_to_host(0, bytes.data(), bytes.size(), 0);
  return bytes;
}

Bytes pattern(std::size_t size, std::size_t seed) {
  Bytes bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = (i + seed) % 251;
  return bytes;
}

TensorDesc rows(std::int64_t count, std::int64_t size) {
  return {"rows", {count, size}, DType::uint8};
}

class EveryPair : public OnEveryBackend {
 protected:
  /// Each pair gets a seed of its own, so that memory left by the last one cannot pass for a copy.
  void for_each_pair(const std::function<void(const Place&, const Place&, std::size_t)>& check) {
    std::size_t seed = 0;
    for (const Place& from : places()) {
      for (const Place& to : places()) {
        SCOPED_TRACE(from.label + " to " + to.label);
        ASSERT_NO_THROW(check(from, to, ++seed));
      }
    }
  }
};

TEST_F(EveryPair, CopiesWholeTensors) {
  for_each_pair([](const Place& from, const Place& to, std::size_t seed) {
    const Buffer source = holding(from, rows(3, 1667), pattern(5001, seed));
    const Buffer target = to.create(rows(3, 1667));
    TensorBuffer::copy_tensor_buffer(source.get(), target.get());
    EXPECT_TRUE(contents(*target) == pattern(5001, seed));
    EXPECT_TRUE(std::ranges::equal(target->read<std::uint8_t>(), pattern(5001, seed)));
  });
}

TEST_F(EveryPair, CopiesBetweenUnalignedViewsAndKeepsTheirNeighbours) {
  for_each_pair([](const Place& from, const Place& to, std::size_t seed) {
    Bytes expected = pattern(400, seed + 100);
    const Buffer source = holding(from, rows(1, 400), pattern(400, seed));
    const Buffer target = holding(to, rows(1, 400), expected);
    TensorBuffer::copy_tensor_buffer(source->view(rows(1, 201), 3).get(),
                                     target->view(rows(1, 201), 70).get());
    std::ranges::copy(pattern(201, seed + 3), expected.begin() + 70);
    EXPECT_TRUE(contents(*target) == expected);
  });
}

TEST_F(EveryPair, ConvertsAFrameIntoAModelsInput) {
  constexpr int pixels = 5 * 7;
  const TensorDesc frame = TensorDesc("frame", {1, 5, 7, 3}, DType::uint8).with_layout("NHWC");
  const TensorDesc input = TensorDesc("input", {1, 3, 5, 7}, DType::float32).with_layout("NCHW");
  const CopyOptions options{.mean = {1, 2, 3}, .stddev = {2, 4, 8}};
  for_each_pair([&](const Place& from, const Place& to, std::size_t seed) {
    const Bytes bytes = pattern(3 * pixels, seed);
    const Buffer target = to.create(input);
    TensorBuffer::copy_tensor_buffer(holding(from, frame, bytes).get(), target.get(), options);
    Bytes expected(input.get_data_size());
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      const float value = (bytes[i] - options.mean[i % 3]) / options.stddev[i % 3];
      std::memcpy(&expected[(i % 3 * pixels + i / 3) * sizeof value], &value, sizeof value);
    }
    EXPECT_TRUE(contents(*target) == expected);
  });
}

TEST_F(EveryPair, CopiesBatchItemsThatLieApart) {
  for_each_pair([](const Place& from, const Place& to, std::size_t seed) {
    const std::array sources{holding(from, rows(1, 90), pattern(90, seed)),
                             holding(from, rows(1, 90), pattern(90, seed + 90))};
    const std::array targets{to.create(rows(1, 90)), to.create(rows(1, 90))};
    TensorBuffer::copy_tensor_buffer(
        TensorBuffer::from_items(std::array{sources[0].get(), sources[1].get()}).get(),
        TensorBuffer::from_items(std::array{targets[1].get(), targets[0].get()}).get());
    EXPECT_TRUE(contents(*targets[1]) == pattern(90, seed));
    EXPECT_TRUE(contents(*targets[0]) == pattern(90, seed + 90));
  });
}

TEST_F(EveryPair, CopiesOnAStreamOfEitherDevice) {
  for_each_pair([](const Place& from, const Place& to, std::size_t seed) {
    const Buffer source = holding(from, rows(1, 300), pattern(300, seed));
    for (const Stream& stream : {Stream(from.device), Stream(to.device)}) {
      const Buffer target = holding(to, rows(1, 300), Bytes(300));
      TensorBuffer::copy_tensor_buffer(source.get(), target.get(), {}, stream);
      stream.synchronize();
      EXPECT_TRUE(contents(*target) == pattern(300, seed)) << "on " << stream.device().uri();
    }
  });
}

}  // namespace
}  // namespace tbuf
