// The paths for hardware that lavapipe is not, which the layer forces.
#include <unistd.h>

#include "tests/backends/vulkan/fixture.h"
#include "tests/conformance/conforms.h"
#include "tests/core/frame/on_device.h"

namespace tbuf::vulkan_test {
namespace {

class DoubleMachine : public testing::TestWithParam<const char*> {
 protected:
  const OnMachine machine_{GetParam()};
  const Device gpu_ = Device::open("vulkan:0");
};
INSTANTIATE_TEST_SUITE_P(Double, DoubleMachine,
                         testing::Values("discrete", "noncoherent", "uncached"),
                         [](const auto& info) { return info.param; });

TEST_P(DoubleMachine, Conforms) {
  EXPECT_TRUE(conformance::conforms(gpu_, {"dma-buf", "memfd", "opaque", "hold"}));
  EXPECT_TRUE(conformance::conforms(Device::open("vulkan:0?export=1"), {"memfd", "hold"}));
  EXPECT_TRUE(frame_cases::cases_hold({"vulkan:0", "vulkan:0", "vulkan:0"}, 60));
}

TEST_P(DoubleMachine, IsTakenByAuto) { EXPECT_EQ(Device::open("auto"), gpu_); }

TEST_P(DoubleMachine, SaysWhatItsSharedMemoryIs) {
  const std::string machine = GetParam();
  const Buffer shared = TensorBuffer::create(bytes_desc(1000), gpu_);
  EXPECT_EQ(shared->is_cached(), machine != "uncached");
  EXPECT_EQ(shared->sync_granularity(), machine == "noncoherent" ? 64 : 1);
  EXPECT_EQ(gpu_.sync_granularity(), shared->sync_granularity());
}

TEST_P(DoubleMachine, RefusesADmaBufThatIsTooSmall) {
  const MemoryHandle handle = holding_bytes(noise(4096), Device::open("vulkan:0?export=1"))
                                  ->export_memory(MemoryHandle::Type::dma_buf);
  EXPECT_REFUSED(TensorBuffer::import_memory(bytes_desc(1 << 20), handle, gpu_), out_of_range,
                 "1048576");
  close(static_cast<int>(handle.value));
}

// The layer has teeth: on these two, a sync that is left out shows.
TEST(DoubleSyncs, MoveOnlyTheirRangeAndAreNeeded) {
  for (const std::string name : {"discrete", "noncoherent"}) {
    const OnMachine machine(name.c_str());
    const Buffer shared =
        holding_bytes(Bytes(4096, 1), Device::open("vulkan:0"), MemoryKind::shared);
    auto* const host = reinterpret_cast<std::uint8_t*>(shared->data().first);
    Bytes expected(4096, 1);
    std::fill_n(host, 4096, 2);
    EXPECT_EQ(seen_by_gpu(*shared), expected);
    control().bytes_flushed = 0;
    shared->sync_for_write(128, 64);
    EXPECT_EQ(control().bytes_flushed, name == "noncoherent" ? 64 : 0);
    std::fill_n(&expected[128], 64, 2);
    EXPECT_EQ(seen_by_gpu(*shared), expected);

    control().bytes_invalidated = 0;
    shared->sync_for_read(1024, 128);
    EXPECT_EQ(control().bytes_invalidated, name == "noncoherent" ? 128 : 0);
    EXPECT_EQ(std::count(host, host + 4096, 1), 128);
    EXPECT_EQ(host[1024], 1);
  }
}

// A line that stayed dirty would one day be written over what the GPU gave its next owner.
TEST(DoubleSyncs, FreeingWritesTheHostsCacheBack) {
  const OnMachine machine("noncoherent");
  const Device gpu = Device::open("vulkan:0?pool=0");
  Buffer shared = TensorBuffer::create(bytes_desc(4096), gpu, MemoryKind::shared);
  control().bytes_flushed = 0;
  shared.reset();
  EXPECT_GE(control().bytes_flushed, 4096);
}

TEST(DoubleListing, AutoNeverTakesASoftwareDriver) {
  const auto all = devices();
  const auto listed = std::ranges::find(all, "vulkan:0", &DeviceInfo::uri);
  ASSERT_NE(listed, all.end());
  EXPECT_TRUE(listed->available);
  EXPECT_THAT(listed->description, testing::HasSubstr("software"));
  EXPECT_EQ(Device::open("auto").uri(), "cpu");
  EXPECT_REFUSED(Device::open("vulkan:1"), unavailable, "the last Vulkan device is vulkan:0");
}

TEST(DoubleListing, SaysThatThereIsNoDriver) {
  const std::string drivers = std::getenv("VK_ICD_FILENAMES");
  setenv("VK_ICD_FILENAMES", "/nowhere.json", 1);
  EXPECT_REFUSED(Device::open("vulkan"), unavailable, "mesa-vulkan-drivers");
  setenv("VK_ICD_FILENAMES", drivers.c_str(), 1);
}

}  // namespace
}  // namespace tbuf::vulkan_test
