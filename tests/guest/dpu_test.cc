// The VART op on a stand-in for a DPU, whose bus is the guest's DMA engine.
#include <filesystem>
#include <map>

#include "tbuf/interop/vart.hpp"
#include "tests/backends/phys/checks.h"
#include "tests/doubles/vart/dpu.h"
#include "tests/guest/child.h"
#include "tests/guest/edu.h"

namespace tbuf::phys_test {
namespace {

class DpuOnEdu : public testing::Test {
 protected:
  std::unique_ptr<Runner> make_runner(const Device& device, int right_register) {
    const auto dpu = std::make_shared<doubles::Dpu>(
        [this](auto to, auto from, auto size) { edu.copy(to, from, size); }, right_register);
    return Runner::create({.steps = {{from_vart(dpu, *doubles::DpuModel().subgraph)}}}, device);
  }

  const Edu edu;
};

TEST_F(DpuOnEdu, FindsEachTensorFromItsRegistersBase) {
  const auto runner = make_runner(Device::open("phys:mem?base=0x20000000&size=64M&cached=1"), 1);
  store(*runner->get_inputs()[0], pattern(200, 1));
  store(*runner->get_inputs()[1], pattern(120, 2));
  runner->run(runner->get_inputs(), runner->get_outputs());
  EXPECT_EQ(load(*runner->get_outputs()[0]), pattern(200, 1));
  EXPECT_EQ(load(*runner->get_outputs()[1]), pattern(120, 2));
  EXPECT_EQ(runner->statistics().bytes_staged, 0U);

  runner->get_inputs()[0]->fill_bytes(0);
  edu.set_bus_master(false);
  runner->run(runner->get_inputs(), runner->get_outputs());
  EXPECT_EQ(load(*runner->get_outputs()[0]), pattern(200, 1)) << "the bytes went by another way";
}

TEST_F(DpuOnEdu, RefusesScatteredMemoryByName) {
  constexpr std::size_t page = 2 << 20;
  const Device device = Device::open("phys:hugetlb");
  const auto runner = make_runner(device, 3);
  runner->get_inputs()[1]->fill_bytes(0);
  runner->get_outputs();

  // Only the lowest and the highest of the pool's pages are left for the buffer.
  std::map<std::uint64_t, Buffer> pages;
  const auto take_every_page = [&] {
    for (;;) {
      Buffer taken = create(device, page);
      pages[taken->data_phy().first] = std::move(taken);
    }
  };
  ASSERT_THAT(take_every_page, refuses(ErrorCode::out_of_memory, "huge pages"));
  pages.erase(pages.begin());
  pages.erase(std::prev(pages.end()));
  const Buffer left = create(device, 2 * page)->view(*runner->get_input_tensors()[0], page - 50);
  EXPECT_THAT([&] { runner->run({left.get(), runner->get_inputs()[1]}, runner->get_outputs()); },
              refuses(ErrorCode::unsupported, "'left' takes 200 bytes, and only the first 50"));
}

TEST(DpuAddresses, AreHostPointersWhereTheKernelHidesThePhysicalOnes) {
  const auto expect_host_pointers = [](const char* uri) {
    const auto dpu = std::make_shared<doubles::Dpu>(nullptr);
    const auto runner = Runner::create({.steps = {{from_vart(dpu, *doubles::DpuModel().subgraph)}}},
                                       Device::open(uri));
    store(*runner->get_inputs()[0], pattern(200, 1));
    store(*runner->get_inputs()[1], pattern(120, 2));
    runner->run(runner->get_inputs(), runner->get_outputs());
    EXPECT_EQ(load(*runner->get_outputs()[0]), pattern(200, 1)) << uri;
    EXPECT_EQ(dpu->host_items, 2) << uri;
  };
  expect_host_pointers("phys:heap");
  as_nobody([&] { expect_host_pointers("phys:hugetlb"); });
}

TEST(DpuDetection, AGraphicsDriverIsNoDpu) {
  ASSERT_TRUE(std::filesystem::exists("/dev/dri"));
  doubles::DpuModel().graph->serialize("/tmp/model.xmodel");
  EXPECT_THAT([] { Op("vart", Fields().set("model", "/tmp/model.xmodel")); },
              refuses(ErrorCode::unavailable, "no DPU"));
}

}  // namespace
}  // namespace tbuf::phys_test
