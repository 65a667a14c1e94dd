// Memory that has a handle and no address.
#include <gtest/gtest.h>
#include <tbuf/abi/op_adapter.h>

#include <numeric>

#include "tests/conformance/caught.h"
#include "tests/conformance/conforms.h"
#include "tests/conformance/eager_backend.h"
#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf::conformance {
namespace {

using Values = std::vector<std::uint8_t>;

/// Doubles each byte, which it finds by a handle and an offset that is a multiple of 4.
struct DoubleByHandle {
  static constexpr const char* name = "double_by_handle";
  static constexpr const char* version = "1";
  static constexpr const char* backend = "eager";

  explicit DoubleByHandle(const plugin::FieldReader&) {}

  std::uint64_t argument_alignment(std::size_t) const { return 4; }
  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
    outputs.add(*inputs[0]);
  }
  void enqueue(const plugin::Call& call) const {
    const auto bytes = [](const tbuf_location& at) {
      EXPECT_EQ(at.address, 0U);
      EXPECT_EQ(at.offset % 4, 0U);
      return reinterpret_cast<std::uint8_t*>(at.native) + at.offset;
    };
    const std::uint8_t* const from = bytes(call.input(0).location(0));
    std::uint8_t* const to = bytes(call.output(0).location(0));
    run_in_turn(call.stream(), [=, size = call.input(0).size()] {
      for (std::size_t i = 0; i < size; ++i) to[i] = 2 * from[i];
    });
  }
};

class Handles : public testing::Test {
 protected:
  static TensorDesc row(std::int64_t size) { return {"row", {size}, DType::uint8}; }

  std::unique_ptr<TensorBuffer> counting(std::int64_t size) const {
    Values values(size);
    std::iota(values.begin(), values.end(), 0);
    auto buffer = TensorBuffer::create(row(size), device_, MemoryKind::device);
    buffer->copy_from_host(0, values.data(), size, 0);
    return buffer;
  }

  const Device device_ = open_eager("eager?handles=1");
};

TEST_F(Handles, TheSuitePasses) {
  EXPECT_TRUE(conforms(device_, {"address", "data_phy", "host pointer", "dma-buf", "memfd"}));
}

TEST_F(Handles, AnImportWithAnotherIdentityFailsTheSuite) {
  EXPECT_TRUE(
      is_always_caught([] { return open_eager("eager?handles=1&flaw=imports_lose_identity"); },
                       "device: two uses of a handle are one memory"));
}

TEST_F(Handles, AnAddressIsRefusedWithTheWayToTheHandle) {
  EXPECT_EQ(device_.address_space(), AddressSpace::none);
  EXPECT_REFUSED(counting(4)->data_phy(), unsupported, "'row'", "no address", "export_memory");
}

TEST_F(Handles, TwoBuffersDoNotOverlap) {
  const auto to = TensorBuffer::create(row(4), device_, MemoryKind::device);
  TensorBuffer::copy_tensor_buffer(counting(4).get(), to.get());
  EXPECT_EQ(device_.statistics().bytes_staged, 0U);
  EXPECT_EQ(values_of<std::uint8_t>(*to), (Values{0, 1, 2, 3}));
}

TEST_F(Handles, ImportsOverlapOnlyWhereTheirBytesDo) {
  const auto whole = counting(12);
  const auto import_at = [&](std::size_t offset) {
    const MemoryHandle handle =
        whole->view(row(4), offset)->export_memory(MemoryHandle::Type::native);
    return TensorBuffer::import_memory(row(4), handle, device_);
  };
  TensorBuffer::copy_tensor_buffer(import_at(0).get(), import_at(8).get());
  EXPECT_EQ(device_.statistics().bytes_staged, 0U);
  TensorBuffer::copy_tensor_buffer(import_at(0).get(), import_at(2).get());
  EXPECT_EQ(device_.statistics().bytes_staged, 4U) << "the backend's copy takes no overlap";
  EXPECT_EQ(values_of<std::uint8_t>(*whole), (Values{0, 1, 0, 1, 2, 3, 6, 7, 0, 1, 2, 3}));
}

TEST_F(Handles, AnOpGetsTheHandleAndTheOffset) {
  [[maybe_unused]] static const bool registered =
      (register_op(plugin::op_creator<DoubleByHandle>()), true);
  const auto runner =
      Runner::create({{row(4)}, {{Op("double_by_handle"), {"row"}, {"y"}}}}, device_);
  const auto whole = counting(16);
  runner->run({whole->view(row(4), 4).get()}, {whole->view(row(4), 12).get()});
  EXPECT_EQ(values_of<std::uint8_t>(*whole->view(row(4), 12)), (Values{8, 10, 12, 14}));
  EXPECT_EQ(runner->statistics().bytes_staged, 0U);
}

}  // namespace
}  // namespace tbuf::conformance
