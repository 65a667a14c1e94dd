// How many calls of a driver a pitched frame takes, and which memory counts as one object.
#include "tests/backends/forks.h"
#include "tests/backends/phys/checks.h"
#include "tests/doubles/phys/drivers.h"

namespace tbuf::phys_test {
namespace {

constexpr std::int64_t frame_rows = 720;
constexpr std::int64_t frame_row_size = 1280 * 3;

TensorDesc frame_desc(std::int64_t padding) {
  return TensorDesc("frame", {frame_rows, frame_row_size}, DType::uint8)
      .with_strides({frame_row_size + padding, 1});
}

void copy(const Buffer& from, const Buffer& to) {
  TensorBuffer::copy_tensor_buffer(from.get(), to.get());
}

TEST(PitchedDmaBuf, APaddedFrameTakesAsFewIoctlsAsADenseOne) {
  for (const char* uri : {"phys:dmabuf", "phys:dmabuf?cached=0"}) {
    for (const std::int64_t padding : {0, 64}) {
      SCOPED_TRACE(testing::Message() << uri << ", padding " << padding);
      doubles::DmaBuf exporter(frame_rows * (frame_row_size + 64));
      std::ranges::fill(exporter.bytes.memory(), 7);
      const Buffer frame = TensorBuffer::import_memory(
          frame_desc(padding), {Type::dma_buf, static_cast<std::uint64_t>(exporter.file.get())},
          Device::open(uri));
      const Buffer dense = TensorBuffer::create(frame_desc(0), Device::open("cpu"));
      copy(frame, dense);
      EXPECT_EQ(std::exchange(exporter.calls, 0), 1);
      EXPECT_EQ(host_bytes(*dense).back(), 7);

      dense->fill_bytes(9);
      copy(dense, frame);
      EXPECT_EQ(exporter.calls, 3);
      EXPECT_EQ(std::ranges::count(exporter.bytes.memory(), 9), frame_rows * frame_row_size);
    }
  }
}

class PitchedUDmaBuf : public testing::Test {
 protected:
  template <class Work>
  int commands_for(const Work& work) {
    driver.commands = 0;
    work();
    return driver.commands;
  }

  doubles::SystemTree tree;
  doubles::UDmaBuf driver{tree, "udmabuf0", 0x70000000, 4 << 20};
  const Device device = Device::open("phys:udmabuf0");
};

TEST_F(PitchedUDmaBuf, OneCommandFlushesAPaddedFrame) {
  const Buffer frame = TensorBuffer::create(frame_desc(64), device);
  EXPECT_EQ(commands_for([&] { frame->sync_for_write(); }), 1);
  EXPECT_EQ(commands_for([&] { frame->fill_bytes(1); }), 1);
}

TEST_F(PitchedUDmaBuf, AFetchSpansOnlyGapsThatHoldNoLineAndKeepsWhatTheHostWroteThere) {
  for (const auto& [padding, commands] : {std::pair{16, 2}, {64, 720}}) {
    const Buffer whole = create(device, frame_rows * (frame_row_size + padding));
    const Buffer frame = whole->view(frame_desc(padding));
    host_bytes(*whole)[frame_row_size] = padding;
    EXPECT_EQ(commands_for([&] { frame->sync_for_read(); }), commands);
    EXPECT_EQ(host_bytes(*whole)[frame_row_size], padding);
  }
}

TEST_F(PitchedUDmaBuf, AFetchSpansAnAllocationsOwnPaddingButNotTheRowsOfAnotherView) {
  Buffer frame = TensorBuffer::create(frame_desc(256), device);
  driver.memory()[frame_row_size + 256] = 5;
  EXPECT_EQ(commands_for([&] { frame->sync_for_read(); }), 2);
  EXPECT_EQ(host_bytes(*frame->item(1))[0], 5);

  frame = create(device, 9 * 256);
  const Buffer even_rows =
      frame->view(TensorDesc("even", {5, 256}, DType::uint8).with_strides({512, 1}));
  EXPECT_EQ(commands_for([&] { even_rows->sync_for_read(); }), 5);
}

TEST_F(PitchedUDmaBuf, AnImportedDmaBufSyncsWholeThoughTheDeviceSyncsLines) {
  doubles::DmaBuf exporter(1 << 20);
  const Buffer whole = import_as(Type::dma_buf, exporter.file.get(), 1 << 20, device);
  const Buffer rows =
      whole->view(TensorDesc("rows", {10, 64}, DType::uint8).with_strides({99999, 1}));
  rows->sync_for_read();
  EXPECT_EQ(exporter.calls, 1);
}

TEST_F(PitchedUDmaBuf, AChildAllocatesWhileOtherThreadsOfItsParentDo) {
  tree.put_uio_map("uio0", 0, 0x60000000, 1 << 20);
  const Device region = Device::open("phys:uio0");
  expect_forks_survive([&] { create(region, 100); });
}

}  // namespace
}  // namespace tbuf::phys_test
