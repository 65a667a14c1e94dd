// The backend on each board and release that the layer plays.
#include <sys/mman.h>
#include <unistd.h>

#include "tbuf/interop/xrt.hpp"
#include "tests/backends/xrt/fixture.h"
#include "tests/conformance/conforms.h"

namespace tbuf::xrt_test {
namespace {

using xrt_layer::Board;
using xrt_layer::counters;
using xrt_layer::Machine;
using xrt_layer::Release;

/// Stands in for a camera's dma-buf.
class ForeignFrame {
 public:
  ForeignFrame() { EXPECT_EQ(::write(file_, pattern(8192).data(), 8192), 8192); }
  ~ForeignFrame() { ::close(file_); }

  std::unique_ptr<TensorBuffer> import(const Device& device, std::size_t size,
                                       std::uint64_t offset = 0) const {
    return TensorBuffer::import_memory(
        bytes_desc(size), {MemoryHandle::Type::dma_buf, static_cast<std::uint64_t>(file_), offset},
        device);
  }

 private:
  int file_ = ::memfd_create("frame", 0);
};

class XrtRelease : public testing::TestWithParam<Release> {};
INSTANTIATE_TEST_SUITE_P(Each, XrtRelease, testing::Values(Release::v2_13, Release::v2_16));

TEST(XrtBoards, ConformWhereXrtDropsTheDriversErrors) {
  const std::tuple<Board, const char*, std::vector<std::string>> cases[] = {
      {Board::alveo_with_m2m, "xrt:0", {"memfd"}},
      {Board::zynq, "xrt:0", {"memfd", "host pointer"}},
      {Board::zynq, "xrt:0?cacheable=1", {"memfd", "host pointer"}},
  };
  for (const auto& [board, uri, skips] : cases) {
    const Machine machine({board}, Release::v2_16);
    EXPECT_TRUE(conformance::conforms(Device::open(uri), skips)) << static_cast<int>(board) << uri;
  }
}

TEST_P(XrtRelease, ReportsAFailedSyncAndALostCard) {
  const Machine machine({Board::alveo}, GetParam());
  {
    const auto buffer = filled(pattern(100), Device::open("xrt:0"));
    for (const int error : {EIO, EINVAL, EFAULT, ETIMEDOUT}) {
      xrt_layer::fail_next_sync(error);
      EXPECT_REFUSED(buffer->sync_for_read(), device, "100 bytes from the card", "dmesg");
    }
    EXPECT_EQ(fetch(*buffer), pattern(100));

    xrt_layer::fail_next_sync(ENODEV);
    EXPECT_REFUSED(buffer->sync_for_write(), device, "removed or reset");
    EXPECT_REFUSED(fetch(*buffer), device, "lost");
  }
  EXPECT_EQ(fetch(*filled(pattern(9), Device::open("xrt:0"))), pattern(9));
}

TEST_P(XrtRelease, AFullBankIsOutOfMemoryAndThePoolGivesWay) {
  const Machine machine({Board::alveo}, GetParam());
  const Device device = Device::open("xrt:0?pool=1M");
  filled(pattern(9), device);
  ASSERT_GT(device.statistics().bytes_pooled, 0U);
  EXPECT_REFUSED(TensorBuffer::create(bytes_desc(xrt_layer::bank_size + 1), device), out_of_memory,
                 "bytes in bank 0", "free some memory");
  EXPECT_EQ(device.statistics().bytes_pooled, 0U);
  EXPECT_EQ(fetch(*filled(pattern(9), device)), pattern(9));
}

TEST_P(XrtRelease, AutoSkipsWhatCannotAllocate) {
  {
    const Machine machine({Board::ryzen_npu, Board::alveo}, GetParam());
    EXPECT_EQ(Device::open("auto").uri(), "xrt:1");
  }
  const Machine machine({Board::alveo_without_xclbin}, GetParam());
  EXPECT_EQ(Device::open("auto").uri(), "cpu");
  const std::vector<DeviceInfo> all = devices();
  EXPECT_THAT(std::ranges::find(all, "xrt:0", &DeviceInfo::uri)->reason,
              testing::HasSubstr("xclbin=FILE"));
  const Device programmed = Device::open("xrt:0?xclbin=" + xclbin_path());
  EXPECT_EQ(Device::open("auto").uri(), "xrt:0");
}

TEST_P(XrtRelease, LoadsAnXclbinWheneverTheCardRunsAnother) {
  const Machine machine({Board::alveo}, GetParam());
  const Device keeps_the_handle = Device::open("xrt:0");
  const std::uint64_t loads = counters().xclbin_loads;
  for (const std::uint8_t id : {0xA, 0xB, 0xA, 0xA}) {
    Device::open("xrt:0?xclbin=" + write_file("either.xclbin", xrt_layer::make_xclbin(id)));
    EXPECT_EQ(xrt_layer::loaded_design(0), id);
  }
  EXPECT_EQ(counters().xclbin_loads - loads, 3U);
}

TEST_P(XrtRelease, AnImportOfOurOwnExportOutlivesEitherSide) {
  const Machine machine({Board::alveo}, GetParam());
  const Device device = Device::open("xrt:0");
  auto owner = filled(pattern(100), device);
  const MemoryHandle handle = owner->export_memory(MemoryHandle::Type::dma_buf);
  const auto import = [&] { return TensorBuffer::import_memory(bytes_desc(100), handle, device); };
  import();
  owner->fill_bytes(1);
  EXPECT_EQ(copy_of(on_card(*owner)), Bytes(100, 1));

  auto imported = import();
  owner.reset();
  imported->fill_bytes(2);
  EXPECT_EQ(copy_of(on_card(*imported)), Bytes(100, 2));

  // The program's own copy of the xrt::bo has the handle too.
  std::optional<xrt::bo> held = to_xrt(*imported);
  imported.reset();
  imported = import();
  held.reset();
  imported->fill_bytes(3);
  EXPECT_EQ(copy_of(on_card(*imported)), Bytes(100, 3));
  EXPECT_EQ(counters().syncs_of_freed_heap, 0U);
  ::close(static_cast<int>(handle.value));
}

TEST_P(XrtRelease, TwoPlanesOfOneFrameShareAnObject) {
  const Machine machine({Board::zynq}, GetParam());
  const Device device = Device::open("xrt:0");
  const ForeignFrame frame;
  const std::uint64_t objects = counters().live_objects;
  auto luma = frame.import(device, 4096);
  const auto chroma = frame.import(device, 2048, 4096);
  EXPECT_EQ(counters().live_objects - objects, 1U);
  EXPECT_EQ(chroma->data_phy().first, luma->data_phy().first + 4096);
  EXPECT_FALSE(chroma->is_cached());
  luma.reset();
  EXPECT_EQ(fetch(*chroma), pattern(2048, 4096));
  EXPECT_REFUSED(frame.import(device, 8193), out_of_range, "8192");
  EXPECT_EQ(fetch(*chroma), pattern(2048, 4096));
}

TEST_P(XrtRelease, AnAlveoRefusesTheDmaBufOfAnotherDevice) {
  const Machine machine({Board::alveo, Board::alveo}, GetParam());
  const Device device = Device::open("xrt:0");
  const std::uint64_t objects = counters().live_objects;
  EXPECT_REFUSED(ForeignFrame().import(device, 100), unsupported, "no memory for the dma-buf",
                 "phys:dmabuf");
  EXPECT_EQ(counters().live_objects, objects);

  const MemoryHandle handle =
      filled(pattern(9), Device::open("xrt:1"))->export_memory(MemoryHandle::Type::dma_buf);
  EXPECT_REFUSED(TensorBuffer::import_memory(bytes_desc(9), handle, device), unsupported,
                 "another device");
  const xrt::bo theirs(to_xrt(device), static_cast<int>(handle.value));
  EXPECT_REFUSED(from_xrt(bytes_desc(9), theirs, device), unsupported, "another device");
  ::close(static_cast<int>(handle.value));
  EXPECT_REFUSED(TensorBuffer::import_memory(bytes_desc(9), handle, device), invalid_argument,
                 "not an open file descriptor");
}

TEST_P(XrtRelease, ACardWithoutDmaGivesDeviceMemoryThatTakesAnyRange) {
  const Machine machine({Board::alveo_without_dma}, GetParam());
  const auto buffer = filled(Bytes(1000, 1), Device::open("xrt:0"));
  EXPECT_EQ(buffer->get_location(), TensorBuffer::location_t::DEVICE_0);
  buffer->view(bytes_desc(3), 130)->fill_bytes(2);
  EXPECT_EQ(copy_of(on_card(*buffer).subspan(129, 5)), (Bytes{1, 2, 2, 2, 1}));
  EXPECT_EQ(fetch(*buffer->view(bytes_desc(5), 129)), (Bytes{1, 2, 2, 2, 1}));
}

TEST_P(XrtRelease, ACardWithoutDmaRefusesToSyncPartOfAnAdoptedObject) {
  const Machine machine({Board::alveo_without_dma}, GetParam());
  const Device device = Device::open("xrt:0");
  const auto buffer = from_xrt(bytes_desc(4096), xrt::bo(to_xrt(device), 4096, 0), device);
  EXPECT_REFUSED(buffer->sync_for_write(128, 64), device, "64 bytes to the card");
}

TEST(XrtAlveo, ExportsOnlyWholeObjectsThatHaveTheDriversPages) {
  const Device device = Device::open("xrt:0");
  const auto export_of = [&](const xrt::bo& object) {
    return from_xrt(bytes_desc(9), object, device)->export_memory(MemoryHandle::Type::dma_buf);
  };
  const xrt::bo drivers(to_xrt(device), 8192, xrt::bo::flags::cacheable, 0);
  EXPECT_EQ(::close(static_cast<int>(export_of(drivers).value)), 0);
  EXPECT_REFUSED(export_of(xrt::bo(to_xrt(device), 4096, 0)), unsupported, "this process's");
  EXPECT_REFUSED(export_of(xrt::bo(drivers, 4096, 4096)), unsupported, "sub-buffer");
  EXPECT_REFUSED(export_of(xrt::bo(drivers, 8000, 64)), unsupported, "sub-buffer");
}

TEST(XrtZynq, MapsUncachedUnlessAskedAndPinsOnlyContiguousPages) {
  const Machine machine({Board::zynq}, Release::v2_16);
  const Device device = Device::open("xrt:0");
  EXPECT_FALSE(filled(pattern(9), device)->is_cached());
  EXPECT_TRUE(filled(pattern(9), Device::open("xrt:0?cacheable=1"))->is_cached());

  const auto pages = TensorBuffer::create(bytes_desc(8192), device, MemoryKind::host);
  const MemoryHandle handle{MemoryHandle::Type::host_pointer, pages->data().first};
  pages->fill_bytes(0);
  EXPECT_REFUSED(TensorBuffer::import_memory(bytes_desc(8192), handle, device), unsupported,
                 "physically contiguous");

  // The pages are cached, so a write must not put its stale neighbours back.
  const auto pinned = TensorBuffer::import_memory(bytes_desc(100), handle, device);
  std::ranges::fill(on_card(*pinned), 1);
  pinned->view(bytes_desc(1), 1)->fill_bytes(2);
  EXPECT_EQ(copy_of(on_card(*pinned).first(3)), (Bytes{1, 2, 1}));
}

}  // namespace
}  // namespace tbuf::xrt_test
