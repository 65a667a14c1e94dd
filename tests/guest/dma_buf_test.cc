// What the backends rely on in the kernel's dma-bufs: their brackets, their GEM handles and their
// end.
#include <elf.h>
#include <fcntl.h>
#include <libdrm/drm.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <optional>

#include "backends/phys/file_watch.h"
#include "backends/posix/inode_table.h"
#include "tests/backends/phys/checks.h"
#include "tests/guest/edu.h"

namespace tbuf::phys_test {
namespace {

using posix::Descriptor;

Descriptor heap_dma_buf() {
  return own(create(Device::open("phys:heap"), 4096)->export_memory(Type::dma_buf));
}

TEST(Sim, ChecksARealDmaBuf) {
  const Device sim = Device::open("sim?latency=600000000");
  const Stream stream(sim);
  const Descriptor dma_buf = heap_dma_buf();
  const Buffer producers =
      import_as(Type::dma_buf, dma_buf.get(), 4096, Device::open("phys:dmabuf"));
  const Buffer frame = import_as(Type::dma_buf, dma_buf.get(), 4096, sim);
  store(*producers, pattern(4096));
  Bytes seen(4096);
  frame->copy_to_host(0, seen.data(), seen.size(), 0, stream);
  stream.synchronize();
  EXPECT_EQ(seen, pattern(4096));

  frame->copy_to_host(0, seen.data(), seen.size(), 0, stream);
  ++host_bytes(*producers)[100];
  EXPECT_THAT([&] { stream.synchronize(); }, refuses(ErrorCode::hazard, "handing them back"));
  ++host_bytes(*frame)[7];
  EXPECT_THAT([&] { frame->copy_to_host(0, seen.data(), seen.size(), 0, stream); },
              refuses(ErrorCode::hazard, "sync_for_write"));
}

/// Does to vgem what an xrt::bo that imports a dma-buf does to xocl or zocl.
class GemHandle {
 public:
  GemHandle(const Descriptor& driver, const Descriptor& dma_buf) : driver_(driver) {
    drm_prime_handle request{.fd = dma_buf.get()};
    EXPECT_EQ(ioctl(driver_.get(), DRM_IOCTL_PRIME_FD_TO_HANDLE, &request), 0);
    number_ = request.handle;
  }
  GemHandle(const GemHandle&) = delete;
  ~GemHandle() {
    drm_gem_close request{.handle = number_};
    ioctl(driver_.get(), DRM_IOCTL_GEM_CLOSE, &request);
  }

  bool is_open() const {
    drm_prime_handle request{.handle = number_};
    return ioctl(driver_.get(), DRM_IOCTL_PRIME_HANDLE_TO_FD, &request) == 0 &&
           Descriptor(request.fd);
  }

 private:
  const Descriptor& driver_;
  std::uint32_t number_ = 0;
};

class Gem : public testing::Test {
 protected:
  const Descriptor vgem{open("/dev/dri/renderD128", O_RDWR)};
  Descriptor frame = heap_dma_buf();
};

TEST_F(Gem, ASecondImportClosesTheHandleOfTheFirst) {
  const GemHandle first(vgem, frame);
  ASSERT_TRUE(first.is_open());
  {
    const GemHandle second(vgem, Descriptor::duplicate(frame.get()));
  }
  EXPECT_FALSE(first.is_open());
}

TEST_F(Gem, ImportsThroughTheInodeTableOutliveEachOther) {
  posix::InodeTable<GemHandle> table;
  const auto import = [&](const Descriptor& file) {
    return table.share(file.identity(0), [&] { return std::make_shared<GemHandle>(vgem, file); });
  };
  auto first = import(frame);
  table.drop(import(Descriptor::duplicate(frame.get())));
  EXPECT_TRUE(first->is_open());
  EXPECT_NE(import(heap_dma_buf()), first);
  table.drop(std::move(first));
  EXPECT_TRUE(import(frame)->is_open());
}

TEST_F(Gem, ADmaBufEndsOnlyWithItsLastMappingAndDriver) {
  const phys::FileWatch watch(frame);
  posix::Mapping mapping(frame, 0, 4096);
  std::optional<GemHandle> handle(std::in_place, vgem, frame);
  frame = Descriptor();
  EXPECT_FALSE(watch.has_ended());
  mapping = posix::Mapping();
  EXPECT_FALSE(watch.has_ended());
  handle.reset();
  EXPECT_TRUE(watch.has_ended());
}

/// The physical address at which the kernel's pool of bounce buffers holds these bytes.
std::uint64_t find_bounced(const Bytes& bytes) {
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  std::ifstream("/tmp/bounce_pool") >> std::hex >> first >> end;
  Bytes contents(end - first);

  const Descriptor core(open("/proc/kcore", O_RDONLY));
  const auto read = [&](void* to, std::size_t size, std::uint64_t offset) {
    if (pread(core.get(), to, size, offset) < 0) throw std::runtime_error(posix::describe());
  };
  Elf64_Ehdr header{};
  read(&header, sizeof header, 0);
  for (std::size_t i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    read(&segment, sizeof segment, header.e_phoff + i * sizeof segment);
    if (segment.p_type != PT_LOAD || segment.p_paddr > first ||
        first - segment.p_paddr >= segment.p_memsz)
      continue;
    read(contents.data(), contents.size(), segment.p_offset + (first - segment.p_paddr));
  }
  const void* found = memmem(contents.data(), contents.size(), bytes.data(), bytes.size());
  if (found == nullptr) throw std::runtime_error("the bytes were not bounced");
  return first + (static_cast<const std::uint8_t*>(found) - contents.data());
}

// Only the boot with swiotlb=force runs this. A device's address for the dma-buf is then a copy.
TEST(Bounced, AReadSeesWhatTheDeviceWrote) {
  constexpr std::size_t size = 4096;
  const Descriptor memfd(memfd_create("frame", MFD_ALLOW_SEALING));
  ASSERT_EQ(ftruncate(memfd.get(), size), 0);
  ASSERT_EQ(fcntl(memfd.get(), F_ADD_SEALS, F_SEAL_SHRINK), 0);
  udmabuf_create request{.memfd = static_cast<std::uint32_t>(memfd.get()), .size = size};
  const Descriptor driver(open("/dev/udmabuf", O_RDWR));
  const Descriptor udmabuf(ioctl(driver.get(), UDMABUF_CREATE, &request));
  const Buffer frame = import_as(Type::dma_buf, udmabuf.get(), size, Device::open("phys:dmabuf"));
  store(*frame, pattern(size));
  const std::uint64_t address = find_bounced(pattern(size));

  const Buffer source = create(Device::open("phys:hugetlb"), 100);
  const auto device_writes = [&](std::uint8_t value) {
    source->fill_bytes(value);
    Edu().copy(address, source->data_phy().first, 100);
  };
  device_writes(0x22);
  EXPECT_EQ(load(*frame)[0], 0x22);
  device_writes(0x33);
  frame->sync_for_read();
  EXPECT_EQ(host_bytes(*frame)[0], 0x33);
  device_writes(0x44);
  store(*frame, {1}, 1);
  EXPECT_EQ(copy_of(frame->read<std::uint8_t>(0, 3)), (Bytes{0x44, 1, 0x44}));
}

}  // namespace
}  // namespace tbuf::phys_test
