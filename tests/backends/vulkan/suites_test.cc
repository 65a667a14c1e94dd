// The suites that every backend is held to.
#include "tests/backends/vulkan/fixture.h"
#include "tests/conformance/conforms.h"
#include "tests/core/frame/on_device.h"

namespace tbuf::vulkan_test {
namespace {

/// The suites open and close the device many times, which would compile the shaders each time.
class Suites : public testing::Test {
 protected:
  const std::string uri_ = gpu_uri();
  const Device gpu_ = Device::open(uri_);
};

TEST_F(Suites, Conformance) {
  EXPECT_TRUE(conformance::conforms(gpu_, {"dma-buf", "memfd", "opaque", "hold", "host pointer"}));
}

TEST_F(Suites, ConformanceWithExportableMemory) {
  EXPECT_TRUE(conformance::conforms(Device::open(gpu_uri("?export=1")),
                                    {"dma-buf", "memfd", "hold", "host pointer"}));
}

TEST_F(Suites, FramesAndOutputOnTheGpu) {
  EXPECT_TRUE(frame_cases::cases_hold({uri_, uri_, uri_}, 360));
}

TEST_F(Suites, FramesOrOutputOnTheHost) {
  EXPECT_TRUE(frame_cases::cases_hold({"", uri_, uri_}, 90, 1000));
  EXPECT_TRUE(frame_cases::cases_hold({uri_, "", uri_}, 90, 2000));
}

}  // namespace
}  // namespace tbuf::vulkan_test
