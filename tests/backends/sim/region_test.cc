// Pitched views, which sim gets whole and judges to the byte.
#include "tests/backends/sim/fixture.h"

namespace tbuf::sim {
namespace {

/// A frame of 8 rows of 256 bytes, whose two halves are views.
class SimHalves : public SimTest {
 protected:
  Buffer columns(const char* name, std::size_t first, std::int64_t width) const {
    return frame_->view(TensorDesc(name, {1, 8, width}, DType::uint8).with_strides({2048, 256, 1}),
                        first);
  }

  const Buffer frame_ = filled("frame", 2048);
  const Buffer left_ = columns("left", 0, 128);
  const Buffer right_ = columns("right", 128, 128);
};

TEST_F(SimHalves, AReportCountsStoredBytesFromTheViewsFirst) {
  raw(frame_)[3 * 256 + 128 + 5] = 9;
  EXPECT_EQ(device_reads(left_), Bytes(1024, 1));
  EXPECT_THAT([&] { device_reads(right_); }, reports("bytes [773, 774) of 'right'"));
}

TEST_F(SimHalves, TheHostUsesOneHalfWhileWorkIsQueuedOnTheOther) {
  for (int round = 0; round < 3; ++round) left_->fill_bytes(2, stream_);
  right_->fill_bytes(3);
  EXPECT_EQ(right_->read<std::uint8_t>()[1023], 3);
  raw(frame_)[128] = 4;
  raw(frame_)[2047] = 4;
  right_->sync_for_write();
  EXPECT_EQ(device_reads(left_), Bytes(1024, 2));
  EXPECT_EQ(device_reads(right_).back(), 4);
}

TEST_F(SimHalves, AWriteToARowThatQueuedWorkUsesIsReported) {
  left_->fill_bytes(2, stream_);
  raw(frame_)[5 * 256 + 127] = 9;
  EXPECT_THAT([&] { stream_.synchronize(); },
              reports("the host writes bytes [1407, 1408) of 'left'"));
}

TEST_F(SimHalves, ADirtyLineBesideAnyRowIsReported) {
  const Buffer narrow = columns("narrow", 0, 100);
  raw(frame_)[6 * 256 + 128] = 9;
  EXPECT_NO_THROW(device_fills(narrow, 2));
  raw(frame_)[6 * 256 + 127] = 9;
  EXPECT_THAT([&] { device_fills(narrow, 3); },
              reports("dirty cache line", "[1663, 1664) of 'frame'", "[1536, 1636) of 'narrow'"));
}

TEST_F(SimHalves, ASyncByHandCoversOneByteOfEachRowAndNoMore) {
  for (std::size_t row = 0; row < 8; ++row) raw(frame_)[row * 256 + 7] = 9;
  raw(frame_)[2 * 256 + 8] = 9;
  columns("column", 7, 1)->sync_for_write();
  EXPECT_THAT([&] { device_reads(frame_); }, reports("bytes [520, 521) of 'frame'"));
}

TEST_F(SimHalves, RowsThatNothingWroteAreReportedAndGapsAreNot) {
  const Buffer blank = create("blank", 2048, MemoryKind::device);
  const Buffer rows = blank->view(*left_->get_tensor());
  const Buffer copy = create("copy", 2048, MemoryKind::device);
  TensorBuffer::copy_tensor_buffer(left_.get(), rows.get());
  const auto copy_from = [&](std::size_t offset) {
    TensorBuffer::copy_tensor_buffer(blank->view(*left_->get_tensor(), offset).get(),
                                     copy->view(*left_->get_tensor()).get());
  };
  EXPECT_NO_THROW(copy_from(0));
  EXPECT_THAT([&] { copy_from(1); }, reports("bytes [127, 128) of 'left', which nothing wrote"));
}

TEST_F(SimHalves, AFetchOfOneHalfLeavesTheOtherStale) {
  device_fills(frame_, 2);
  left_->sync_for_read();
  EXPECT_EQ(peek(frame_, 7 * 256 + 127), 2);
  left_->sync_for_read();
  EXPECT_DEATH(peek(frame_, 7 * 256 + 128), "stale read: the host reads bytes .1920, 1921");
}

TEST_F(SimTest, OneChannelOfAFrameIsModifiedInAHandfulOfTransfers) {
  for (const MemoryKind kind : {MemoryKind::shared, MemoryKind::device}) {
    const Buffer frame = create("frame", 1080 * 1920 * 3, kind);
    frame->fill_bytes(1);
    const TensorDesc green =
        TensorDesc("green", {1080, 1920}, DType::uint8).with_strides({5760, 3});
    const std::uint64_t before = device_.statistics().transfers;
    frame->view(green, 1)->modify<std::uint8_t>()[1080 * 1920 - 1] = 2;
    EXPECT_LE(device_.statistics().transfers - before, 4);
    EXPECT_THAT(device_reads(frame->view(bytes("end", 4), 1080 * 1920 * 3 - 4)),
                testing::ElementsAre(1, 1, 2, 1));
  }
}

}  // namespace
}  // namespace tbuf::sim
