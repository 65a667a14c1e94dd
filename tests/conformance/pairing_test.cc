// Each access of the host to shared memory is opened once and closed once, as a map needs.
#include <tbuf/abi/op_adapter.h>

#include "tests/conformance/bracket_backend.h"
#include "tests/support/refusal.h"

namespace tbuf::conformance {
namespace {

/// A host op with a workspace, which fails on request.
struct Idle {
  static constexpr const char* name = "idle";
  static constexpr const char* version = "1";

  explicit Idle(const plugin::FieldReader& fields) : fails(fields.has("fails")) {}

  std::uint64_t workspace_size(plugin::Tensors, plugin::Tensors) const { return 64; }
  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
    outputs.add(*inputs[0]);
  }
  void enqueue(const plugin::Call&) const {
    if (fails) plugin::fail(ErrorCode::device, "it gave up");
  }

  bool fails;
};

/// Its parameter is the device's URI.
class Pairing : public testing::TestWithParam<const char*> {
 protected:
  using Use = std::pair<const char*, std::function<void()>>;

  static void SetUpTestSuite() { register_op(plugin::op_creator<Idle>()); }

  std::unique_ptr<TensorBuffer> create(DType dtype = DType::uint8,
                                       MemoryKind kind = MemoryKind::shared) const {
    return TensorBuffer::create(desc_.with_dtype(dtype), device_, kind);
  }

  static void copy(const std::unique_ptr<TensorBuffer>& from,
                   const std::unique_ptr<TensorBuffer>& to) {
    TensorBuffer::copy_tensor_buffer(from.get(), to.get());
  }

  void run_job(const Fields& fields) const {
    Runner::create({{desc_}, {{Op("idle", fields), {"x"}, {"y"}}}}, device_)
        ->run({create().get()}, {create().get()});
  }

  std::vector<Use> uses() {
    const auto on_host = [this] { return TensorBuffer::wrap_host(desc_, bytes_.data()); };
    const auto narrow = [](const auto& buffer) { return buffer->slice(2, 3, 40); };
    const auto wide = [](const auto& buffer) { return buffer->slice(2, 1, 255); };
    return {
        {"a read scope", [this] { create()->read<std::byte>(5, 300).commit(); }},
        {"a write scope", [this] { create()->write<std::byte>(5, 300).commit(); }},
        {"a modify scope", [this] { create()->modify<std::byte>(5, 300).commit(); }},
        {"a scope on rows", [=, this] { narrow(create())->modify<std::byte>().commit(); }},
        {"copy_to_host", [this] { create()->copy_to_host(0, bytes_.data(), 100, 7); }},
        {"copy_from_host", [this] { create()->copy_from_host(0, bytes_.data(), 100, 7); }},
        {"a fill", [this] { create()->fill_bytes(1); }},
        {"a conversion", [this] { copy(create(), create(DType::float32)); }},
        {"a conversion of rows",
         [=, this] { copy(narrow(create()), narrow(create(DType::int16))); }},
        {"an upload of rows", [=, this] { copy(narrow(on_host()), narrow(create())); }},
        {"a download of rows", [=, this] { copy(narrow(create()), narrow(on_host())); }},
        {"an upload with small gaps", [=, this] { copy(wide(on_host()), wide(create())); }},
        {"a download with small gaps", [=, this] { copy(wide(create()), wide(on_host())); }},
        {"a job", [this] { run_job({}); }},
    };
  }

  Bracket::Books& books_ = Bracket::start();
  const Device device_ = Device::open(GetParam());
  const TensorDesc desc_{"x", {1, 4, 256}, DType::uint8};
  std::array<std::byte, 1024> bytes_{};
};

TEST_P(Pairing, NoUseLeavesAMapOpenWhicheverCallFails) {
  for (const auto& [what, use] : uses()) {
    bool has_failed = true;
    for (int position = 0; has_failed; ++position) {
      books_.calls_until_failure = position;
      books_.maps_made = 0;
      tbuf_error error;
      const bool has_thrown = plugin::guard(&error, use) != TBUF_OK;
      has_failed = books_.calls_until_failure < 0;
      ASSERT_EQ(has_thrown, has_failed) << what << ", with call " << position << " failing";
      ASSERT_TRUE(books_.maps.empty()) << what << ", with call " << position << " failing";
    }
    EXPECT_GT(books_.maps_made, 0) << what;
  }
}

TEST_P(Pairing, AMapIsOpenForAsLongAsItsScope) {
  const auto buffer = create();
  {
    const auto scope = buffer->read<std::byte>();
    EXPECT_EQ(books_.maps.size(), 1U);
  }
  EXPECT_TRUE(books_.maps.empty());
  const auto abandon = [&] {
    const auto scope = buffer->write<std::byte>();
    plugin::fail(ErrorCode::io, "the camera is gone");
  };
  EXPECT_REFUSED(abandon(), io, "camera");
  EXPECT_TRUE(books_.maps.empty());
}

TEST_P(Pairing, AnOpThatFailsLeavesNoMapOpen) {
  EXPECT_REFUSED(run_job(Fields().set("fails", 1)), device, "it gave up");
  EXPECT_GE(books_.maps_made, 2);
  EXPECT_TRUE(books_.maps.empty());
}

TEST_P(Pairing, SyncsByHandAndAfterTheDevicesCopyStandAlone) {
  const auto buffer = create();
  buffer->sync_for_read();
  buffer->sync_for_write(5, 9);
  copy(create(DType::uint8, MemoryKind::device), buffer);
  EXPECT_EQ(books_.lone_syncs, 3);
  buffer->slice(2, 3, 40)->sync_for_read();
  buffer->slice(2, 3, 40)->sync_for_write();
  EXPECT_EQ(books_.maps_made, 0);
}

INSTANTIATE_TEST_SUITE_P(Granules, Pairing, testing::Values("bracket", "bracket?granule=64"));

}  // namespace
}  // namespace tbuf::conformance
