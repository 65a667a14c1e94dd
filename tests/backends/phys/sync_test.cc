// u-dma-buf and dma-buf, against stand-ins whose cache shows every missing or misplaced sync.
#include <fcntl.h>
#include <sys/mman.h>
#include <random>
#include "tests/backends/phys/checks.h"
#include "tests/conformance/conforms.h"
#include "tests/doubles/phys/drivers.h"

namespace tbuf::phys_test {
namespace {

using testing::Each;

class UDmaBuf : public testing::Test {
 protected:
  static constexpr std::uint64_t base = 0x70000000;
  static constexpr std::uint64_t size = 16 << 20;

  static Device open(const std::string& options = "") {
    return Device::open("phys:udmabuf0" + options);
  }

  /// The buffer as a DMA engine finds it, at the address that data_phy() gives.
  std::span<std::uint8_t> device_bytes(TensorBuffer& buffer) {
    const auto [address, length] = buffer.data_phy();
    return driver.memory().subspan(address - base, length);
  }

  doubles::SystemTree tree;
  doubles::UDmaBuf driver{tree, "udmabuf0", base, size};
};

TEST_F(UDmaBuf, Conforms) {
  EXPECT_TRUE(conformance::conforms(open(), {"host pointer", "memfd", "native handle"}));
}

TEST_F(UDmaBuf, GivesCachedSharedMemoryAtTheDriversAddress) {
  const Device device = open();
  const Buffer first = create(device, 100);
  const Buffer second = create(device, 1000);
  EXPECT_EQ(first->get_location(), TensorBuffer::location_t::HOST_PHY);
  EXPECT_EQ(first->get_address_space(), AddressSpace::physical);
  EXPECT_TRUE(first->is_cached());
  EXPECT_THAT(first->data_phy(), testing::Pair(base, 100));
  EXPECT_THAT(second->data_phy({0, 10}), testing::Pair(base + 256 + 10, 990));
}

TEST_F(UDmaBuf, EachSideSeesTheOtherOnlyAfterASync) {
  const Buffer buffer = create(open(), 1000);
  std::ranges::copy(pattern(1000), host_bytes(*buffer).begin());
  EXPECT_THAT(copy_of(device_bytes(*buffer)), Each(0));
  buffer->sync_for_write();
  EXPECT_EQ(copy_of(device_bytes(*buffer)), pattern(1000));

  std::ranges::copy(pattern(1000, 1), device_bytes(*buffer).begin());
  EXPECT_EQ(copy_of(host_bytes(*buffer)), pattern(1000));
  buffer->sync_for_read();
  EXPECT_EQ(copy_of(host_bytes(*buffer)), pattern(1000, 1));
}

TEST_F(UDmaBuf, SyncingTheParentCoversAWriteThroughAView) {
  const Buffer parent = create(open(), 1000);
  const Buffer view = parent->view(bytes_desc(100), 333);
  std::ranges::copy(pattern(100), host_bytes(*view).begin());
  parent->sync_for_write();
  EXPECT_EQ(copy_of(device_bytes(*parent).subspan(333, 100)), pattern(100));
}

TEST_F(UDmaBuf, ASyncAcrossTwoLinesSeesAllItsBytes) {
  const Buffer buffer = create(open(), 256);
  std::ranges::fill(device_bytes(*buffer).subspan(60, 10), 0xAB);
  buffer->sync_for_read(60, 10);
  EXPECT_THAT(copy_of(host_bytes(*buffer).subspan(60, 10)), Each(0xAB));
}

TEST_F(UDmaBuf, NoSyncDiscardsUnsyncedHostWritesBesideItsRange) {
  const Buffer buffer = create(open(), 256);
  const std::span<std::uint8_t> host = host_bytes(*buffer);
  std::uint8_t mark = 0;
  for (const std::size_t offset : {1, 48, 60, 63, 64, 65, 112}) {
    for (std::size_t length = 1; length <= 140; ++length) {
      mark = mark % 255 + 1;
      host[offset - 1] = host[offset + length] = mark;
      buffer->sync_for_read(offset, length);
      ASSERT_EQ(host[offset - 1], mark) << length << " bytes at " << offset;
      ASSERT_EQ(host[offset + length], mark) << length << " bytes at " << offset;
    }
  }
}

TEST_F(UDmaBuf, AllocationLeavesNoDirtyLine) {
  const Device device = open();
  std::ranges::fill(host_bytes(*create(device, 1000)), 1);
  const Buffer buffer = create(device, 1000);
  ASSERT_EQ(buffer->data_phy().first, base);
  std::ranges::fill(device_bytes(*buffer), 0xAB);
  driver.evict_all();
  EXPECT_THAT(load(*buffer), Each(0xAB));
}

TEST_F(UDmaBuf, ZeroingLeavesNoDirtyLine) {
  const Buffer buffer = create(open(), 1000);
  store(*buffer, pattern(1000));
  buffer->fill_bytes(0);
  std::ranges::fill(device_bytes(*buffer), 0xAB);
  driver.evict_all();
  EXPECT_THAT(load(*buffer), Each(0xAB));
}

TEST_F(UDmaBuf, CopiesKeepWhatTheDeviceWroteBesideThem) {
  const Device device = open();
  const Buffer owned = create(device, 512);
  const Buffer unowned = TensorBuffer::wrap_device(bytes_desc(512), base, device);
  std::mt19937 random(1);
  for (unsigned round = 0; round < 200; ++round) {
    // The stand-in notices a write by its changed bytes, so each side has values of its own.
    Bytes expected(512, 1 + round % 100);
    std::ranges::copy(expected, device_bytes(*owned).begin());
    const std::size_t offset = random() % 300;
    const Bytes written(1 + random() % 200, 128 + round % 100);
    std::ranges::copy(written, &expected[offset]);

    TensorBuffer& target = round % 2 == 0 ? *owned : *unowned;
    store(target, written, offset);
    ASSERT_EQ(copy_of(device_bytes(*owned)), expected) << written.size() << " at " << offset;
    ASSERT_EQ(load(target), expected);
  }
}

TEST_F(UDmaBuf, SyncWorkFollowsTheRangeAndNotTheBuffer) {
  const Buffer buffer = create(open(), size);
  const auto lines_for = [&](std::uint64_t offset, std::size_t length) {
    driver.lines_maintained = 0;
    buffer->sync_for_write(offset, length);
    buffer->sync_for_read(offset, length);
    return driver.lines_maintained / 2;
  };
  EXPECT_EQ(lines_for(4096, 64), 1);
  EXPECT_EQ(lines_for(size - 1, 1), 1);
  EXPECT_EQ(lines_for(0, 4096), 64);
  EXPECT_EQ(lines_for(0, size), size / 64);
}

TEST_F(UDmaBuf, AFlushMaintainsEachLineOnceAndSkipsLongGaps) {
  const Buffer buffer = create(open(), 1 << 20);
  const auto lines_for = [&](std::int64_t stride) {
    driver.lines_maintained = 0;
    buffer->view(TensorDesc("view", {32, 16}, DType::uint8).with_strides({stride, 1}))
        ->sync_for_write();
    return driver.lines_maintained;
  };
  EXPECT_EQ(lines_for(32), 16);
  EXPECT_EQ(lines_for(128), 63);
  EXPECT_EQ(lines_for(32 << 10), 32);
}

TEST_F(UDmaBuf, ACoherentDeviceNeedsNoDriverCall) {
  tree.put(driver.folder / "dma_coherent", "1");
  const Buffer buffer = create(open(), 1000);
  store(*buffer, pattern(1000));
  EXPECT_EQ(load(*buffer), pattern(1000));
  EXPECT_EQ(driver.lines_maintained, 0);
}

TEST_F(UDmaBuf, SyncModeHasTheLastWordOnCaching) {
  const auto is_cached = [&](const char* sync_mode, const char* options) {
    tree.put(driver.folder / "sync_mode", sync_mode);
    return create(open(options), 100)->is_cached();
  };
  EXPECT_TRUE(is_cached("1", ""));
  EXPECT_FALSE(is_cached("1", "?cached=0"));
  EXPECT_FALSE(is_cached("6", ""));
  EXPECT_TRUE(is_cached("0", "?cached=0"));
  EXPECT_TRUE(is_cached("4", "?cached=0"));
}

TEST_F(UDmaBuf, WithoutQuirkMmapOnlyASnoopingDeviceHasCachedMemory) {
  const auto is_cached = [] { return create(open(), 100)->is_cached(); };
  tree.put(driver.folder / "quirk_mmap_mode", "1");
  EXPECT_FALSE(is_cached());
  std::filesystem::remove(tree.path(driver.folder / "quirk_mmap_mode"));
  EXPECT_FALSE(is_cached());
  tree.put(driver.folder / "dma_coherent", "1");
  EXPECT_TRUE(is_cached());

  // A release from before these files always had the quirk.
  tree.put(driver.folder / "dma_coherent", "0");
  std::filesystem::remove(tree.path(driver.folder / "ioctl_version"));
  EXPECT_TRUE(is_cached());
}

TEST_F(UDmaBuf, ExportsABuffersOwnPagesAsOneDmaBuf) {
  const Device device = open();
  const Buffer before = create(device, 100);
  const Buffer frame = create(device, 5000);
  EXPECT_EQ(frame->data_phy().first, base + 4096);
  EXPECT_EQ(create(device, 4000)->data_phy().first, base + 3 * 4096);

  const MemoryHandle whole = frame->export_memory(Type::dma_buf);
  const MemoryHandle part = frame->view(bytes_desc(10), 4100)->export_memory(Type::dma_buf);
  EXPECT_EQ(whole.offset, 0);
  EXPECT_EQ(part.offset, 4100);
  EXPECT_EQ(driver.last_export_flags, O_RDWR | O_CLOEXEC);
  const Buffer imported = TensorBuffer::import_memory(bytes_desc(10), part, device);
  EXPECT_EQ(own(whole).identity(0).object, own(part).identity(0).object);

  std::ranges::copy(pattern(5000), device_bytes(*frame).begin());
  EXPECT_EQ(load(*imported), copy_of(std::span(device_bytes(*frame)).subspan(4100, 10)));
  imported->fill_bytes(0);
  EXPECT_THAT(copy_of(frame->read<std::uint8_t>(4100, 10)), Each(0));

  own(create(open("?cached=0"), 4096)->export_memory(Type::dma_buf));
  EXPECT_EQ(driver.last_export_flags, O_RDWR | O_CLOEXEC | O_SYNC);
}

TEST_F(UDmaBuf, ExportedMemoryIsReusedOnlyOnceItsDmaBufHasEnded) {
  posix::Descriptor exported = own(create(open(), size)->export_memory(Type::dma_buf));
  EXPECT_THAT([] { create(open(), 1); }, refuses(ErrorCode::out_of_memory, "no room"));
  exported = posix::Descriptor();
  EXPECT_EQ(create(open(), size)->data_phy().first, base);
}

TEST_F(UDmaBuf, SaysWhyItCannotExport) {
  const Buffer frame = create(open(), 4096);
  EXPECT_THAT([] { create(open(), 4095)->export_memory(Type::dma_buf); },
              refuses(ErrorCode::unsupported, "at least 4096 bytes"));
  EXPECT_THAT([&] { frame->export_memory(Type::memfd); },
              refuses(ErrorCode::unsupported, "only as a dma-buf"));
  driver.error = ENOTTY;
  EXPECT_THAT([&] { frame->export_memory(Type::dma_buf); },
              refuses(ErrorCode::unsupported, "release 5"));
}

TEST_F(UDmaBuf, ARefusedSyncIsAnErrorAndARefusedAllocationLeaksNothing) {
  const Device device = open();
  const Buffer buffer = create(device, 256);
  driver.error = EIO;
  EXPECT_THAT([&] { buffer->sync_for_write(); }, refuses(ErrorCode::device, "Input/output error"));
  EXPECT_THAT([&] { create(device, 256); }, refuses(ErrorCode::device, "refused to sync"));
  driver.error = 0;
  EXPECT_EQ(create(device, 256)->data_phy().first, base + 256);
}

TEST_F(UDmaBuf, OpensABufferByItsDeviceTreeName) {
  const doubles::UDmaBuf named(tree, "Camera-Frames", 0x60000000, 4096);
  EXPECT_EQ(create(Device::open("phys:Camera-Frames"), 1)->data_phy().first, 0x60000000);
}

class DmaBuf : public testing::Test {
 protected:
  static constexpr std::size_t size = 8192;

  ~DmaBuf() override {
    EXPECT_EQ(exporter.unpaired_calls, 0);
    EXPECT_THAT(exporter.open_accesses, testing::IsEmpty()) << "a START was never ended";
  }

  Buffer import(std::size_t length = size, std::uint64_t offset = 0) {
    return import_as(Type::dma_buf, exporter.file.get(), length, device, offset);
  }

  doubles::DmaBuf exporter{size};
  const std::span<std::uint8_t> memory = exporter.bytes.memory();
  const Device device = Device::open("phys:dmabuf");
};

TEST_F(DmaBuf, ImportsAtAnyOffsetWithNoCopy) {
  std::ranges::copy(pattern(100), &memory[4099]);
  const Buffer frame = import(100, 4099);
  EXPECT_EQ(frame->get_location(), TensorBuffer::location_t::HOST_PHY);
  EXPECT_EQ(device.sync_granularity(), SIZE_MAX);
  EXPECT_EQ(copy_of(frame->read<std::uint8_t>()), pattern(100));
  store(*frame, pattern(100, 1));
  EXPECT_EQ(copy_of(memory.subspan(4099, 100)), pattern(100, 1));
  EXPECT_EQ(device.statistics().bytes_staged, 0);
}

TEST_F(DmaBuf, SyncsInAnyOrderArePairedAndLoseNothing) {
  const Buffer frame = import();
  const std::span<std::uint8_t> host = host_bytes(*frame);
  std::mt19937 random(1);
  for (std::uint8_t value = 1; value < 200; ++value) {
    if (random() % 2 == 0) {
      host[0] = value;
      frame->sync_for_write(0, 1);
      ASSERT_EQ(memory[0], value);
    } else {
      memory[4096] = value;
      frame->sync_for_read(4096, 1);
      ASSERT_EQ(host[4096], value);
    }
  }
}

TEST_F(DmaBuf, AReadNeverPutsTheHostsBytesOverTheDevices) {
  exporter.is_bounced = true;
  const Buffer frame = import();
  const Buffer uncached =
      import_as(Type::dma_buf, exporter.file.get(), size, Device::open("phys:dmabuf?cached=0"));
  frame->fill_bytes(0x11);
  std::ranges::fill(memory, 0x22);
  EXPECT_THAT(load(*frame), Each(0x22));
  std::ranges::fill(memory, 0x33);
  EXPECT_EQ(frame->read<std::uint8_t>()[0], 0x33);
  std::ranges::fill(memory, 0x44);
  frame->sync_for_read();
  EXPECT_THAT(copy_of(host_bytes(*frame)), Each(0x44));
  std::ranges::fill(memory, 0x55);
  EXPECT_THAT(load(*uncached), Each(0x55));
  std::ranges::fill(memory, 0x66);
  store(*frame, {1}, 1);
  EXPECT_EQ(copy_of(memory.first(3)), (Bytes{0x66, 1, 0x66}));
}

TEST_F(DmaBuf, OpenScopesKeepTheirBytesWhileAnotherPlaneIsRead) {
  const std::array planes{import(100), import(100, 1000), import(100, 2000)};
  {
    const auto written = planes[0]->write<std::uint8_t>();
    const auto modified = planes[1]->modify<std::uint8_t>();
    std::ranges::fill(written, 1);
    load(*planes[2]);
    planes[2]->fill_bytes(3);
    std::ranges::fill(modified, 2);
    load(*import(100, 3000));
  }
  EXPECT_EQ((Bytes{memory[0], memory[1000], memory[2000]}), (Bytes{1, 2, 3}));
}

TEST_F(DmaBuf, APartialWriteKeepsWhatTheDeviceWroteBesideIt) {
  const Buffer frame = import();
  std::ranges::fill(memory, 0xAB);
  store(*frame, {1, 2, 3}, 10);
  EXPECT_EQ(copy_of(memory.subspan(9, 5)), (Bytes{0xAB, 1, 2, 3, 0xAB}));
}

TEST_F(DmaBuf, AnInterruptedSyncIsRetriedAndAFailedOneIsAnError) {
  const Buffer frame = import();
  exporter.error = EINTR;
  store(*frame, pattern(size));
  EXPECT_EQ(copy_of(memory), pattern(size));
  exporter.error = EIO;
  EXPECT_THAT([&] { frame->sync_for_read(); }, refuses(ErrorCode::device, "Input/output error"));
}

TEST_F(DmaBuf, HasNoAddressAndSaysWhatToDo) {
  EXPECT_THAT([&] { import()->data_phy(); }, refuses(ErrorCode::unsupported, "export_memory"));
}

TEST_F(DmaBuf, ExportsANewDescriptorAndLeavesTheCallersOpen) {
  const MemoryHandle handle =
      import(200, 1000)->view(bytes_desc(100), 24)->export_memory(Type::dma_buf);
  const posix::Descriptor exported = own(handle);
  EXPECT_NE(exported.get(), exporter.file.get());
  EXPECT_EQ(handle.offset, 1024);
  EXPECT_EQ(fcntl(exported.get(), F_GETFD), FD_CLOEXEC);
  EXPECT_NE(fcntl(exporter.file.get(), F_GETFD), -1);
  TensorBuffer::import_memory(bytes_desc(100), handle, device)->fill_bytes(9);
  EXPECT_THAT(copy_of(memory.subspan(1024, 100)), Each(9));
  EXPECT_THAT([&] { import()->export_memory(Type::memfd); },
              refuses(ErrorCode::unsupported, "is a dma-buf"));
}

TEST_F(DmaBuf, ADescriptorForReadingGivesAReadOnlyBuffer) {
  const std::string path = "/proc/self/fd/" + std::to_string(exporter.file.get());
  const posix::Descriptor for_reading(open(path.c_str(), O_RDONLY));
  const Buffer frame = import_as(Type::dma_buf, for_reading.get(), size, device);
  EXPECT_TRUE(frame->is_read_only());
  EXPECT_THAT(load(*frame), Each(0));
  EXPECT_THAT([&] { frame->fill_bytes(1); }, refuses(ErrorCode::invalid_argument, "read-only"));
}

TEST_F(DmaBuf, RefusesWhatIsNotADmaBufOrDoesNotFit) {
  EXPECT_THAT([&] { import(size, 1); }, refuses(ErrorCode::out_of_range, "holds 8192"));
  EXPECT_THAT([&] { import(2, UINT64_MAX - 2); }, refuses(ErrorCode::out_of_range, "holds 8192"));
  EXPECT_THAT([&] { import_as(Type::dma_buf, -1, 1, device); },
              refuses(ErrorCode::invalid_argument, "-1 is not an open file descriptor"));

  const posix::Descriptor memfd(memfd_create("plain", 0));
  EXPECT_THAT([&] { import_as(Type::dma_buf, memfd.get(), 1, device); },
              refuses(ErrorCode::invalid_argument, "is not a dma-buf"));
  EXPECT_THAT([&] { import_as(Type::memfd, memfd.get(), 1, device); },
              refuses(ErrorCode::unsupported, "import it on cpu"));
}

TEST_F(DmaBuf, TheImportingDeviceAllocatesHostMemory) {
  EXPECT_EQ(create(device, 100)->get_location(), TensorBuffer::location_t::HOST_VIRT);
}

}  // namespace
}  // namespace tbuf::phys_test
