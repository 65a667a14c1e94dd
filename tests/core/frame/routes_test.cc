// Where the work runs, and what moves, for each place that a frame and an output can be in.
#include <gmock/gmock.h>
#include <tbuf/abi/backend_adapter.h>
#include <tbuf/convert/frame_arithmetic.h>
#include <tbuf/tbuf.h>

#include <atomic>
#include <cstring>

#include "tests/core/frame/on_device.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

using frame_cases::cases_hold;

/// A card that the host reaches only by transfers. With "kernel=1" it preprocesses, by the
/// definition; otherwise it declines.
class Card {
 public:
  static constexpr const char* name = "card";
  static constexpr std::array options{"kernel"};
  static inline std::atomic<int> launches = 0;

  static void list_devices(const plugin::DeviceList& list) { list.add("", "A card for frames"); }

  Card(const plugin::Uri& uri, tbuf_device_info& info) : has_kernel_(uri.number("kernel") == 1) {
    info.address_space = TBUF_SPACE_PRIVATE;
    info.sync_granularity = 1;
  }

  void allocate(const tbuf_allocation& request, tbuf_memory& memory) {
    memory.kind = request.kind == TBUF_MEMORY_DEVICE ? TBUF_MEMORY_DEVICE : TBUF_MEMORY_SHARED;
    memory.state = operator new(request.size, alignment);
    memory.address = reinterpret_cast<std::uintptr_t>(memory.state);
    if (memory.kind == TBUF_MEMORY_DEVICE) return;
    memory.flags = TBUF_MEMORY_MIRRORED;
    memory.host = operator new(request.size, alignment);
  }

  void release(const tbuf_memory& memory) {
    operator delete(memory.state, alignment);
    operator delete(memory.host, alignment);
  }

  void sync(const tbuf_span& span, tbuf_direction direction) {
    std::byte* const host = static_cast<std::byte*>(span.memory->host) + span.offset;
    direction == TBUF_TO_DEVICE ? write(span, host) : read(span, host);
  }

  void read(const tbuf_span& from, void* to) { std::memcpy(to, on_card(from), from.size); }
  void write(const tbuf_span& to, const void* from) { std::memcpy(on_card(to), from, to.size); }

  bool preprocess(const tbuf_preprocessing& work) const {
    if (!has_kernel_) return false;
    ++launches;
    for (const tbuf_preprocessing_item* item : std::span(work.items, work.item_count)) {
      EXPECT_LE(std::max(item->source.x, item->source.y), 1);
      // Copies of just the spans let AddressSanitizer see a byte too many.
      std::vector<std::uint8_t> copies[TBUF_MAX_PLANES];
      const std::uint8_t* planes[TBUF_MAX_PLANES] = {};
      for (int i = 0; i < TBUF_MAX_PLANES && item->planes[i] != nullptr; ++i) {
        const std::uint8_t* bytes = on_card(*item->planes[i]);
        copies[i].assign(bytes, bytes + item->planes[i]->size);
        planes[i] = copies[i].data();
      }
      for (int y = 0; y < work.height; ++y) {
        for (int x = 0; x < work.width; ++x) {
          convert::store_pixel(work, on_card(*item->to), x, y,
                               convert::levels_at(work, *item, planes, x, y));
        }
      }
    }
    return true;
  }

 private:
  static constexpr std::align_val_t alignment{256};

  std::uint8_t* on_card(const tbuf_span& span) const {
    EXPECT_EQ(span.memory->device, this);
    EXPECT_LE(span.offset + span.size, span.memory->size);
    return static_cast<std::uint8_t*>(span.memory->state) + span.offset;
  }

  bool has_kernel_;
};

constexpr const char* with_kernel = "card?kernel=1";

class Routes : public testing::Test {
 protected:
  static void SetUpTestSuite() { register_backend(plugin::backend_table<Card>()); }

  /// 640x480, with a pitch of 700.
  static Frame nv12_on(const Device& device) {
    const auto bytes =
        holding({"camera", {700 * 720}, DType::uint8}, std::vector<std::uint8_t>(700 * 720, 128),
                device, MemoryKind::device);
    return Frame::view(*bytes, PixelFormat::nv12, 640, 480, {{0, 700}, {700 * 480, 700}});
  }

  static std::unique_ptr<TensorBuffer> input_on(const Device& device) {
    return TensorBuffer::create({"input", {2, 3, 8, 8}, DType::float32}, device,
                                MemoryKind::device);
  }

  struct Moved {
    std::uint64_t up, down, staged;
    int launches;
  };

  Moved moved_by(std::initializer_list<Frame> frames, TensorBuffer& to) const {
    const auto before = card_.statistics();
    Card::launches = 0;
    preprocess(frames, to);
    const auto after = card_.statistics();
    EXPECT_THAT(values_of<float>(to), testing::Each(130));
    return {after.bytes_to_device - before.bytes_to_device,
            after.bytes_to_host - before.bytes_to_host, after.bytes_staged - before.bytes_staged,
            Card::launches};
  }

  Device cpu_ = Device::open("cpu");
  Device card_ = Device::open(with_kernel);
};

TEST_F(Routes, OnTheHost) { EXPECT_TRUE(cases_hold({"", "", "cpu"}, 360)); }

TEST_F(Routes, OnTheSanitizer) {
  EXPECT_TRUE(cases_hold({"sim", "sim", "sim"}, 90, 1000));
  EXPECT_TRUE(cases_hold({"", "sim", "sim"}, 45, 1090));
  EXPECT_TRUE(cases_hold({"sim", "", "sim"}, 45, 1135));
}

TEST_F(Routes, ThroughABackendsSlot) {
  EXPECT_TRUE(cases_hold({with_kernel, with_kernel, with_kernel}, 90, 2000));
  EXPECT_TRUE(cases_hold({"", with_kernel, with_kernel}, 45, 2090));
  EXPECT_TRUE(cases_hold({with_kernel, "", "cpu"}, 45, 2135));
  EXPECT_TRUE(cases_hold({"sim", with_kernel, "sim"}, 30, 2180));
}

TEST_F(Routes, ThroughTheHostIfTheBackendDeclines) {
  EXPECT_TRUE(cases_hold({"card", "card", "card"}, 45, 3000));
  EXPECT_TRUE(cases_hold({"", "card", "card"}, 30, 3045));
  EXPECT_TRUE(cases_hold({"card", "", "card"}, 30, 3075));
}

TEST_F(Routes, ADeviceFrameNeverComesDown) {
  const Frame frame = nv12_on(card_);
  const auto both = {frame, frame.crop(1, 1, 9, 9)};
  EXPECT_THAT(moved_by(both, *input_on(card_)), testing::FieldsAre(0, 0, 0, 1));
  constexpr std::uint64_t result = 2 * 3 * 8 * 8 * 4;
  EXPECT_THAT(moved_by(both, *input_on(cpu_)), testing::FieldsAre(0, result, result, 1));
}

TEST_F(Routes, OnlyTheNeededBytesOfAHostFrameGoUp) {
  const Frame frame = nv12_on(cpu_);
  const auto input = input_on(card_);
  const auto expect_up = [&](std::initializer_list<Frame> frames, std::uint64_t bytes) {
    EXPECT_THAT(moved_by(frames, *input), testing::FieldsAre(bytes, 0, testing::Ge(bytes), 1));
  };
  expect_up({frame, frame.crop(10, 10, 100, 100)}, 640 * 480 * 3 / 2);
  expect_up({frame.crop(0, 0, 100, 100), frame.crop(540, 380, 100, 100)}, 2 * 100 * 100 * 3 / 2);
  expect_up({frame.crop(0, 0, 100, 100), frame.crop(20, 0, 100, 100)}, 120 * 100 * 3 / 2);
}

TEST_F(Routes, MemoryThatTheHostReachesIsUsedInPlace) {
  const Device sim = Device::open("sim");
  const Frame frame = nv12_on(sim);
  const std::uint64_t before = sim.statistics().bytes_staged;
  preprocess({frame, frame.crop(3, 5, 7, 9)}, *input_on(sim));
  EXPECT_EQ(sim.statistics().bytes_staged, before);
}

}  // namespace
}  // namespace tbuf
