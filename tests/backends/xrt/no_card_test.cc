// Real XRT with nothing over it. It reads its environment once, so each case is a new process.
#include <dlfcn.h>

#include <filesystem>

#include "tests/backends/xrt/fixture.h"

namespace tbuf::xrt_test {
namespace {

using testing::HasSubstr;

/// A folder laid out as $XILINX_XRT, which Debian has none of.
std::string xrt_root() {
  Dl_info library;
  ::dladdr(::dlsym(RTLD_DEFAULT, "xrtDeviceOpen"), &library);
  const std::filesystem::path root = testing::TempDir() + "xrt";
  if (std::filesystem::create_directory(root)) {
    std::filesystem::create_directory_symlink(
        std::filesystem::path(library.dli_fname).parent_path(), root / "lib");
  }
  return root;
}

/// The body must pass, print nothing, and let the process end normally.
void in_new_process(const char* mode, bool has_root, void (*body)()) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      {
        if (has_root) ::setenv("XILINX_XRT", xrt_root().c_str(), 1);
        if (mode != nullptr) ::setenv("XCL_EMULATION_MODE", mode, 1);
        body();
        const testing::TestResult& result =
            *testing::UnitTest::GetInstance()->current_test_info()->result();
        for (int i = 0; i < result.total_part_count(); ++i)
          std::cerr << result.GetTestPartResult(i);
        std::exit(0);
      },
      testing::ExitedWithCode(0), "^$");
}

void expect_only_the_host(const char* reason) {
  const std::vector<DeviceInfo> all = devices();
  const auto entry = std::ranges::find(all, "xrt", &DeviceInfo::backend);
  ASSERT_NE(entry, all.end());
  EXPECT_FALSE(entry->available);
  EXPECT_THAT(entry->reason, HasSubstr(reason));
  EXPECT_EQ(Device::open("auto").uri(), "cpu");
  EXPECT_EQ(fetch(*filled(pattern(9), Device::open("cpu"))), pattern(9));
}

TEST(XrtWithNoCard, SaysHowToSetUpXrt) {
  in_new_process(nullptr, false, [] {
    EXPECT_REFUSED(Device::open("xrt:0"), unavailable, "XILINX_XRT not set", "setup.sh", "cpu",
                   "sim");
    expect_only_the_host("setup.sh");
  });
}

TEST(XrtWithNoCard, SaysHowToLookForTheCard) {
  if (std::filesystem::exists("/sys/bus/pci/drivers/xocl")) GTEST_SKIP() << "there may be a card";
  in_new_process(nullptr, true, [] {
    EXPECT_REFUSED(Device::open("xrt:0"), unavailable, "sees no card", "xrt-smi examine", "cpu");
    expect_only_the_host("sees no card");
  });
}

TEST(XrtWithNoCard, DoesNotLetAnEmulatorEndTheProcess) {
  in_new_process("sw_emu", true, [] {
    EXPECT_REFUSED(Device::open("xrt:0"), unavailable, "needs Vitis");
    expect_only_the_host("needs Vitis");
  });
}

TEST(XrtNoop, OpensOnlyByNameAndKeepsData) {
  in_new_process("noop", true, [] {
    expect_only_the_host("noop");
    EXPECT_REFUSED(Device::open("xrt:1"), unavailable, "no card 1");
    for (const char* uri : {"xrt:0", "xrt:0?cacheable=1", "xrt:0?host_only=1"}) {
      const auto from = filled(pattern(640), Device::open(uri));
      const auto to = filled(Bytes(640), Device::open(uri), MemoryKind::device);
      TensorBuffer::copy_tensor_buffer(from.get(), to.get());
      EXPECT_EQ(fetch(*to->view({"words", {2}, DType::int32}, 8)), pattern(8, 8));
      EXPECT_EQ(to->data_phy({0, 1}).first, 0xDEADBEEF + 1);
    }
  });
}

TEST(XrtNoop, DoesNotGuessWhoseAnAddressIs) {
  in_new_process("noop", true, [] {
    const Device device = Device::open("xrt:0");
    const auto first = filled(pattern(64), device);
    const auto bare = TensorBuffer::wrap_device(bytes_desc(64), first->data_phy().first, device);
    EXPECT_EQ(fetch(*bare), pattern(64));
    const auto second = filled(Bytes(64), device);
    EXPECT_REFUSED(fetch(*bare), unsupported, "several buffers");
    EXPECT_REFUSED(first->export_memory(MemoryHandle::Type::dma_buf), unsupported, "real card");
  });
}

TEST(XrtNoop, AStaticBufferMayOutliveXrt) {
  in_new_process("noop", true, [] {
    static std::unique_ptr<TensorBuffer> buffer;
    buffer = filled(pattern(64), Device::open("xrt:0"));
  });
}

}  // namespace
}  // namespace tbuf::xrt_test
