// phys against a real kernel and a DMA engine. It runs only in the guest that boot.sh starts.
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <linux/videodev2.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include "tests/backends/phys/checks.h"
#include "tests/guest/child.h"
#include "tests/guest/edu.h"

namespace tbuf::phys_test {
namespace {

using posix::Descriptor;
using testing::Pair;

// What boot.sh gives the guest.
constexpr std::uint64_t reserved_base = 0x20000000;
constexpr std::uint64_t reserved_size = 64 << 20;
constexpr const char* reserved_uri = "phys:mem?base=0x20000000&size=64M";
constexpr const char* card_uri = "phys:uio0?map=1";
constexpr std::size_t huge_page = 2 << 20;

std::size_t free_huge_pages() {
  std::size_t count = 0;
  std::ifstream("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages") >> count;
  return count;
}

class Dma : public testing::TestWithParam<std::string> {
 protected:
  static constexpr std::size_t size = 3000;

  Dma() {
    store(*source, sent);
    target->fill_bytes(0);
  }

  static inline unsigned seed = 0;  // So that no earlier transfer's bytes can pass for these.
  const Bytes sent = pattern(size, ++seed);
  const Edu edu;
  const Device device = Device::open(GetParam());
  const Buffer source = create(device, size);
  const Buffer target = create(device, size);
};

TEST_P(Dma, MovesBytesBetweenBuffers) {
  edu.copy(target->data_phy().first, source->data_phy().first, size);
  EXPECT_EQ(load(*target), sent);
}

TEST_P(Dma, MovesExactlyAViewsBytes) {
  const Buffer from = source->view(bytes_desc(1001), 3);
  const Buffer to = target->view(bytes_desc(1001), 1500);
  const auto [address, length] = to->data_phy();
  edu.copy(address, from->data_phy().first, length);
  Bytes expected(size);
  std::copy_n(&sent[3], 1001, &expected[1500]);
  EXPECT_EQ(load(*target), expected);
}

TEST_P(Dma, MovesBytesBetweenTheItemsOfAnUnownedBuffer) {
  const TensorDesc desc("unowned", {2, size}, DType::uint8);
  const std::uint64_t addresses[] = {target->data_phy().first, source->data_phy().first};
  const Buffer both =
      TensorBuffer::create_unowned_device_tensor_buffer(&desc, addresses, 2, device);
  const Bytes other = pattern(size, ++seed);
  store(*both->item(1), other);
  edu.copy(both->data_phy({0, 0}).first, both->data_phy({1, 0}).first, size);
  EXPECT_EQ(load(*both->item(0)), other);
  EXPECT_EQ(load(*target), other);
}

INSTANTIATE_TEST_SUITE_P(Sources, Dma,
                         testing::Values("phys:hugetlb", reserved_uri,
                                         reserved_uri + std::string("&cached=1"), card_uri));

// The same transfer, spoiled in one way each, must not arrive.
class DmaControl : public Dma {};

TEST_P(DmaControl, NothingArrivesWithoutBusMastering) {
  edu.set_bus_master(false);
  edu.copy(target->data_phy().first, source->data_phy().first, size);
  EXPECT_THAT(load(*target), testing::Each(0));
}

TEST_P(DmaControl, AVirtualAddressDoesNotDo) {
  edu.copy(target->data_phy().first, source->data().first, size);
  EXPECT_NE(load(*target), sent);
}

INSTANTIATE_TEST_SUITE_P(Sources, DmaControl, testing::Values("phys:hugetlb"));

TEST(ReservedRegion, AddressesAgreeBetweenOverlappingUris) {
  const Device whole = Device::open(reserved_uri);
  const Device part = Device::open("phys:mem?base=0x20000110&size=8K");
  const Buffer first = create(whole, 1024);
  const Buffer second = create(part, 100);
  EXPECT_EQ(first->data_phy().first, reserved_base);
  EXPECT_EQ(second->data_phy().first, reserved_base + 1024);

  store(*second, pattern(100));
  EXPECT_EQ(load(*TensorBuffer::wrap_device(bytes_desc(100), reserved_base + 1024, whole)),
            pattern(100));
  EXPECT_THAT([&] { load(*TensorBuffer::wrap_device(bytes_desc(1), reserved_base, part)); },
              refuses(ErrorCode::unsupported, "not all inside the region"));
}

TEST(ReservedRegion, AnotherProcessGetsOtherBytes) {
  const Buffer ours = create(Device::open(reserved_uri), reserved_size - 256);
  in_child([] {
    const Device device = Device::open("phys:mem?base=0x20000000&size=65536K");
    const Buffer theirs = create(device, 256);
    EXPECT_EQ(theirs->data_phy().first, reserved_base + reserved_size - 256);
    EXPECT_THAT([&] { create(device, 1); }, refuses(ErrorCode::out_of_memory, "another open"));
  });
}

class HugePages : public testing::Test {
 protected:
  /// Empties the kernel's pool, so that a test decides which pages it has next.
  std::map<std::uint64_t, Buffer> take_every_page() {
    std::map<std::uint64_t, Buffer> pages;
    while (free_huge_pages() != 0) {
      Buffer page = create(device, huge_page);
      pages[page->data_phy().first] = std::move(page);
    }
    return pages;
  }

  const std::size_t pool = free_huge_pages();
  const Device device = Device::open("phys:hugetlb");
};

TEST_F(HugePages, SmallBuffersShareAPageAndLargeOnesGiveTheirsBack) {
  const Buffer first = create(device, 100);
  const Buffer second = create(device, 100);
  EXPECT_EQ(second->data_phy().first, first->data_phy().first + 256);
  Buffer large = create(device, 2 * huge_page + 1);
  EXPECT_EQ(free_huge_pages(), pool - 4);
  large.reset();
  EXPECT_EQ(free_huge_pages(), pool - 1);
}

TEST_F(HugePages, ScatteredPagesReportTheirTrueExtents) {
  auto pages = take_every_page();
  const auto low = std::ranges::find_if(
      pages, [&](const auto& page) { return pages.contains(page.first + huge_page); });
  ASSERT_NE(low, pages.end()) << "no two pages of the pool are neighbours";
  const std::uint64_t pair = low->first;
  const std::uint64_t far = pages.rbegin()->first;
  ASSERT_GT(far, pair + 2 * huge_page);
  for (const std::uint64_t address : {pair, far, pair + huge_page}) pages.erase(address);

  constexpr std::int64_t size = 3 * huge_page - 100;
  constexpr std::int64_t seam = 2 * huge_page;
  const Buffer buffer = create(device, size);
  std::vector<std::pair<std::uint64_t, std::size_t>> scatter_list;
  for (std::int64_t done = 0; done < size;) {
    const auto [address, contiguous] = buffer->data_phy({0, done});
    scatter_list.emplace_back(address, contiguous);
    done += contiguous;
  }
  EXPECT_THAT(scatter_list, testing::ElementsAre(Pair(pair, seam), Pair(far, size - seam)));
  EXPECT_THAT(buffer->data_phy({0, seam - 10}), Pair(pair + seam - 10, 10));

  // The card reads across the two neighbours, and writes to the far page.
  store(*buffer, pattern(2000), huge_page - 1000);
  Edu().copy(buffer->data_phy({0, seam}).first, buffer->data_phy({0, huge_page - 1000}).first,
             2000);
  EXPECT_EQ(copy_of(buffer->read<std::uint8_t>(seam, 2000)), pattern(2000));

  EXPECT_THAT([&] { load(*TensorBuffer::wrap_device(bytes_desc(11), pair + seam - 10, device)); },
              refuses(ErrorCode::unsupported, "not all inside huge pages"));
}

TEST_F(HugePages, AnExhaustedPoolSaysHowManyPagesItTakes) {
  EXPECT_THAT([&] { create(device, (pool + 1) * huge_page); },
              refuses(ErrorCode::out_of_memory, "take 49 huge pages, and 48 are free"));
  EXPECT_THAT([&] { create(device, std::size_t{1} << 50); },
              refuses(ErrorCode::out_of_memory, "nr_hugepages"));
  EXPECT_EQ(free_huge_pages(), pool);
}

TEST_F(HugePages, AForkMovesNothingAndTheChildGetsItsOwnPage) {
  const Buffer buffer = create(device, 1000);
  const std::uint64_t address = buffer->data_phy().first;
  in_child([&] {
    store(*buffer, pattern(1000));
    EXPECT_NE(create(device, 1000)->data_phy().first / huge_page, address / huge_page);
  });
  const Buffer target = create(device, 1000);
  Edu().copy(target->data_phy().first, address, 1000);
  EXPECT_EQ(load(*target), pattern(1000));
}

TEST_F(HugePages, AnImportedMemfdHasTheSameAddressAndOutlivesItsExporter) {
  const Buffer neighbour = create(device, 100);
  Buffer buffer = create(device, 1000);
  const auto extent = buffer->data_phy();
  store(*buffer, pattern(1000));
  const MemoryHandle handle = buffer->export_memory(Type::memfd);
  const Descriptor memfd = own(handle);
  buffer.reset();
  create(device, 1000)->fill_bytes(0);

  const Buffer imported = TensorBuffer::import_memory(bytes_desc(1000), handle, device);
  EXPECT_EQ(imported->data_phy(), extent);
  EXPECT_EQ(load(*imported), pattern(1000));
  EXPECT_EQ(load(*TensorBuffer::import_memory(bytes_desc(1000), handle, Device::open("cpu"))),
            pattern(1000));
}

TEST(DmaBuf, AUdmabufImportsWithNoCopy) {
  constexpr std::size_t size = 8192;
  const Descriptor memfd(memfd_create("frame", MFD_ALLOW_SEALING));
  ASSERT_EQ(write(memfd.get(), pattern(size).data(), size), size);
  ASSERT_EQ(fcntl(memfd.get(), F_ADD_SEALS, F_SEAL_SHRINK), 0);
  udmabuf_create request{.memfd = static_cast<std::uint32_t>(memfd.get()), .size = size};
  const Descriptor driver(open("/dev/udmabuf", O_RDWR));
  const Descriptor udmabuf(ioctl(driver.get(), UDMABUF_CREATE, &request));

  const Buffer frame = import_as(Type::dma_buf, udmabuf.get(), size, Device::open("phys:dmabuf"));
  EXPECT_EQ(load(*frame), pattern(size));
  store(*frame, pattern(size, 1));
  Bytes in_file(size);
  ASSERT_EQ(pread(memfd.get(), in_file.data(), size, 0), size);
  EXPECT_EQ(in_file, pattern(size, 1));
  EXPECT_THAT([&] { frame->data_phy(); }, refuses(ErrorCode::unsupported, "does not reveal"));
}

TEST(DmaBuf, ExportedHugePagesShowWhatTheCardWrote) {
  const Device device = Device::open("phys:hugetlb");
  const Buffer source = create(device, 5000);
  const Buffer target = create(device, 3000);
  const MemoryHandle handle = target->export_memory(Type::dma_buf);
  const Descriptor exported = own(handle);
  const Buffer imported =
      TensorBuffer::import_memory(bytes_desc(3000), handle, Device::open("phys:dmabuf"));

  store(*source, pattern(3000));
  Edu().copy(target->data_phy().first, source->data_phy().first, 3000);
  EXPECT_EQ(load(*imported), pattern(3000));
}

TEST(DmaBuf, AHeapBufferOutlivesItsExporterAndHasNoAddress) {
  const Device heap = Device::open("phys:heap?name=system");
  Buffer buffer = create(heap, 5000);
  store(*buffer, pattern(5000));
  EXPECT_THAT([&] { buffer->data_phy(); }, refuses(ErrorCode::unsupported, "does not reveal"));
  const MemoryHandle handle = buffer->export_memory(Type::dma_buf);
  const Descriptor exported = own(handle);
  buffer.reset();
  EXPECT_EQ(load(*TensorBuffer::import_memory(bytes_desc(5000), handle, heap)), pattern(5000));
}

TEST(DmaBuf, ACameraFrameImportsReadOnlyAndConverts) {
  constexpr std::int64_t width = 320;
  constexpr std::int64_t height = 180;
  constexpr std::uint32_t test_pattern = 0x00F0F000;  // A control of vivid, the virtual camera.
  constexpr std::int32_t all_red = 7;
  int capture = V4L2_BUF_TYPE_VIDEO_CAPTURE;
  const Descriptor camera(open("/dev/video0", O_RDWR));
  const auto ask = [&](unsigned long request, auto&& argument) {
    if (ioctl(camera.get(), request, &argument) != 0) throw std::runtime_error(posix::describe());
  };

  ask(VIDIOC_S_CTRL, v4l2_control{test_pattern, all_red});
  v4l2_format format{.type = V4L2_BUF_TYPE_VIDEO_CAPTURE};
  format.fmt.pix = {.width = width, .height = height, .pixelformat = V4L2_PIX_FMT_RGB24};
  ask(VIDIOC_S_FMT, format);
  ASSERT_EQ(format.fmt.pix.sizeimage, height * width * 3);
  v4l2_requestbuffers buffers{.count = 2, .type = format.type, .memory = V4L2_MEMORY_MMAP};
  ask(VIDIOC_REQBUFS, buffers);
  v4l2_exportbuffer first{.type = format.type, .flags = O_RDONLY};
  ask(VIDIOC_EXPBUF, first);
  const Descriptor exported(first.fd);

  const TensorDesc desc =
      TensorDesc("frame", {1, height, width, 3}, DType::uint8).with_layout("NHWC");
  const Buffer frame = TensorBuffer::import_memory(
      desc, {Type::dma_buf, static_cast<std::uint64_t>(first.fd)}, Device::open("phys:dmabuf"));
  EXPECT_TRUE(frame->is_read_only());

  // The camera fills the frame after it was imported.
  for (std::uint32_t index = 0; index < buffers.count; ++index) {
    ask(VIDIOC_QBUF, v4l2_buffer{.index = index, .type = format.type, .memory = buffers.memory});
  }
  ask(VIDIOC_STREAMON, capture);
  ask(VIDIOC_DQBUF, v4l2_buffer{.type = format.type, .memory = buffers.memory});

  const Buffer input = TensorBuffer::create(
      TensorDesc("input", {1, 3, height, width}, DType::float32).with_layout("NCHW"),
      Device::open(reserved_uri));
  TensorBuffer::copy_tensor_buffer(frame.get(), input.get());
  const auto planes = input->read<float>();
  constexpr std::size_t last_pixel = height * width - 1;  // vivid writes text over the first rows.
  EXPECT_EQ(planes[last_pixel], 255);
  EXPECT_EQ(planes[last_pixel + height * width], 0);
  EXPECT_EQ(planes[last_pixel + 2 * height * width], 0);
}

TEST(Remedies, WithoutPrivilegeHugePagesWorkButHaveNoAddress) {
  as_nobody([] {
    const Buffer buffer = create(Device::open("phys:hugetlb"), 1000);
    store(*buffer, pattern(1000));
    EXPECT_EQ(load(*buffer), pattern(1000));
    EXPECT_THAT([&] { buffer->data_phy(); }, refuses(ErrorCode::unavailable, "CAP_SYS_ADMIN"));
    EXPECT_THAT([&] { buffer->export_memory(Type::dma_buf); },
                refuses(ErrorCode::unavailable, "udev rule"));
  });
}

TEST(Remedies, WithoutPrivilegeEachDeviceFileIsNamed) {
  as_nobody([] {
    for (const auto& [uri, file] : {std::pair{reserved_uri, "/dev/mem"},
                                    {card_uri, "/dev/uio0"},
                                    {"phys:heap", "/dev/dma_heap/system"}}) {
      EXPECT_THAT(opening(uri), refuses(ErrorCode::unavailable,
                                        file + std::string(": Permission denied; run as root")));
    }
  });
}

TEST(Remedies, DevMemTakesMoreThanFilePermissions) {
  const auto before = std::filesystem::status("/dev/mem").permissions();
  std::filesystem::permissions("/dev/mem", std::filesystem::perms::all);
  as_nobody(
      [] { EXPECT_THAT(opening(reserved_uri), refuses(ErrorCode::unavailable, "CAP_SYS_RAWIO")); });
  std::filesystem::permissions("/dev/mem", before);
}

TEST(Remedies, AMissingDevMemNamesTheKernelOption) {
  std::filesystem::rename("/dev/mem", "/dev/hidden");
  EXPECT_THAT(opening(reserved_uri), refuses(ErrorCode::unavailable, "CONFIG_DEVMEM"));
  std::filesystem::rename("/dev/hidden", "/dev/mem");
}

TEST(Remedies, ARegionThatRunsIntoTheKernelsRamIsRefused) {
  EXPECT_THAT(opening("phys:mem?base=0x20000000&size=65M"),
              refuses(ErrorCode::invalid_argument, "memmap="));
}

TEST(Remedies, AHeapIsNotAskedForMoreThanTheMachineHas) {
  EXPECT_THAT([] { create(Device::open("phys:heap"), std::size_t{2} << 30); },
              refuses(ErrorCode::out_of_memory, "the machine has"));
}

TEST(Remedies, AHeapThatRunsOutOfDescriptorsNamesTheLimit) {
  in_child([] {
    const Device heap = Device::open("phys:heap");
    const rlimit few{32, 32};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
    std::vector<Buffer> held;
    const auto exhaust = [&] {
      while (held.size() < few.rlim_cur) held.push_back(create(heap, 1));
    };
    EXPECT_THAT(exhaust, refuses(ErrorCode::out_of_memory, "ulimit -n"));
  });
}

}  // namespace
}  // namespace tbuf::phys_test

int main(int argc, char** argv) {
  std::string command_line;
  std::getline(std::ifstream("/proc/cmdline"), command_line);
  if (!command_line.ends_with(" tbuf_guest")) {
    std::cerr << "This writes to physical memory, so it runs only in the guest of boot.sh.\n";
    return 1;
  }
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
