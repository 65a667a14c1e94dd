// Batches, barriers and the staging ring.
#include <poll.h>
#include <unistd.h>

#include "tests/backends/vulkan/fixture.h"

namespace tbuf::vulkan_test {
namespace {

class Queueing : public testing::Test {
 protected:
  Buffer create(std::size_t size, MemoryKind kind = MemoryKind::device) const {
    return TensorBuffer::create(bytes_desc(size), gpu_, kind);
  }

  const Device gpu_ = Device::open(gpu_uri());
  const Stream stream_{gpu_};
};
using DoubleQueueing = Queueing;

TEST_F(Queueing, WorkStartsWithNoWait) {
  const Buffer buffer = create(64);
  buffer->fill_bytes(1, stream_);
  pollfd ready{stream_.record().descriptor(), POLLIN};
  EXPECT_EQ(poll(&ready, 1, 60'000), 1);
  close(ready.fd);
}

TEST_F(Queueing, TransfersOutgrowTheStagingRing) {
  const Bytes input = noise((35 << 20) + 3);
  Bytes middle(input.size());
  const Buffer first = create(input.size());
  const Buffer second = create(input.size());
  first->copy_from_host(0, input.data(), input.size(), 0, stream_);
  first->copy_to_host(0, middle.data(), middle.size(), 0, stream_);
  second->copy_from_host(0, middle.data(), middle.size(), 0, stream_);
  stream_.synchronize();
  EXPECT_TRUE(seen_by_gpu(*second) == input);
}

TEST_F(Queueing, PitchedCopiesHaveMoreRowsThanOneCommandTakes) {
  constexpr std::int64_t rows = 5000;
  const TensorDesc dense("rows", {rows, 512}, DType::uint8);
  Bytes input = noise(dense.get_data_size());
  Bytes output(input.size());
  const Buffer pitched =
      TensorBuffer::create(dense.with_strides({600, 1}), gpu_, MemoryKind::device);
  const Buffer pinned = TensorBuffer::create(dense, gpu_, MemoryKind::host);
  pitched->copy_from_host(0, input.data(), input.size(), 0, stream_);
  TensorBuffer::copy_tensor_buffer(pitched.get(), pinned.get(), {}, stream_);
  pinned->copy_to_host(0, output.data(), output.size(), 0);
  EXPECT_TRUE(output == input);
}

TEST_F(Queueing, FillsReachEveryEdgeOfAWord) {
  for (int begin = 0; begin < 5; ++begin) {
    for (int end = begin + 1; end < 14; ++end) {
      const Buffer buffer = holding_bytes(Bytes(16, 0), gpu_);
      buffer->slice(1, begin, end)->fill_bytes(0xAB, stream_);
      stream_.synchronize();
      Bytes expected(16, 0);
      std::fill(&expected[begin], &expected[end], 0xAB);
      ASSERT_EQ(seen_by_gpu(*buffer), expected);
    }
  }
}

TEST_F(DoubleQueueing, SmallCopiesShareSubmissionsAndNeedBarriersOnlyWhereTheyConflict) {
  constexpr int count = 500;
  const Buffer from = holding_bytes(noise(count), gpu_);
  const Buffer to = create(count);
  for (const bool conflict : {false, true}) {
    control().submissions = control().barriers = 0;
    for (int i = 0; i < count; ++i) {
      const int at = conflict ? 0 : i;
      TensorBuffer::copy_tensor_buffer(from->slice(1, i, i + 1).get(),
                                       to->slice(1, at, at + 1).get(), {}, stream_);
    }
    stream_.synchronize();
    // How many share a submission depends on the time. Each has a barrier at either end.
    const int submissions = control().submissions;
    const int inner_barriers = control().barriers - 2 * submissions;
    EXPECT_LT(submissions, count);
    if (conflict) {
      EXPECT_EQ(inner_barriers, count - submissions);
    } else {
      EXPECT_LE(inner_barriers, count / 32);
    }
  }
}

// The validation layer cannot follow a shader's accesses by address.
TEST_F(DoubleQueueing, ACopyOfAShadersResultComesAfterABarrier) {
  const Buffer from = holding_bytes(noise(64), gpu_);
  const Buffer wide = TensorBuffer::create(bytes_desc(64).with_dtype(DType::int16), stream_);
  const Buffer copy = TensorBuffer::create(*wide->get_tensor(), stream_);
  control().submissions = control().barriers = control().dispatches = 0;
  TensorBuffer::copy_tensor_buffer(from.get(), wide.get(), {}, stream_);
  TensorBuffer::copy_tensor_buffer(wide.get(), copy.get(), {}, stream_);
  stream_.synchronize();
  // One follows the shader's table. One follows the shader, unless its submission ends there.
  const int submissions = control().submissions;
  EXPECT_EQ(control().dispatches, 1);
  EXPECT_EQ(control().barriers - 2 * submissions, 3 - submissions);
}

}  // namespace
}  // namespace tbuf::vulkan_test
