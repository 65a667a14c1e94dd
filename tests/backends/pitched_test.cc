// Random pitched and transposed views on every backend, against a plain array of bytes. The whole
// buffer is compared after each step, so every gap is a guard.
#include <algorithm>
#include <numeric>
#include <random>

#include "tests/backends/places.h"

namespace tbuf {
namespace {

constexpr std::int64_t arena_size = 40'000;

/// A buffer, and what its device's side should hold.
struct Arena {
  Buffer buffer;
  Bytes expected;
};

/// A view of an arena, and the offset there of each of its elements, in the tensor's order.
struct PitchedView {
  Buffer buffer;
  std::vector<std::size_t> offsets;
};

class RandomSteps {
 public:
  RandomSteps(Buffer first, Buffer second, unsigned seed)
      : random_(seed),
        stream_(first->get_device()),
        first_{std::move(first)},
        second_{std::move(second)} {
    overwrite(first_);
    overwrite(second_);
  }

  static TensorDesc arena_desc() { return {"arena", {1, arena_size}, DType::uint8}; }

  void take_step() {
    shape_.assign(1 + random_() % 4, 0);
    for (std::int64_t& size : shape_) size = 1 + random_() % 4;
    shape_.back() = pick({1, 3, 16, 63, 64, 100, 128});
    queue_ = random_() % 2 == 0 ? std::optional(stream_) : std::nullopt;
    if (random_() % 2 == 0) overwrite(first_);  // The gaps then hold what the host has not fetched.
    const PitchedView view = view_of(*first_.buffer);
    SCOPED_TRACE(view.buffer->get_tensor()->to_string() + (queue_ ? ", queued" : ", blocking"));
    const auto step =
        pick({&RandomSteps::copy_in, &RandomSteps::copy_out, &RandomSteps::copy_across,
              &RandomSteps::fill, &RandomSteps::modify, &RandomSteps::sync_by_hand});
    (this->*step)(view);
    verify(first_);
  }

 private:
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  Bytes noise() {
    Bytes bytes(arena_size);
    std::uint32_t state = random_();
    for (std::uint8_t& byte : bytes) byte = (state = state * 1664525 + 1013904223) >> 24;
    return bytes;
  }

  /// Lays `shape_` out with random gaps, and now and then with its axes in another order.
  PitchedView view_of(TensorBuffer& arena) {
    std::vector<std::size_t> order(shape_.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (random_() % 3 == 0) std::ranges::shuffle(order, random_);
    std::vector<std::int64_t> strides(shape_.size());
    std::int64_t extent = 1;
    for (const std::size_t axis : order) {
      strides[axis] = extent + (extent == 1 ? pick({0, 0, 0, 2}) : pick({0, 1, 28, 64, 192, 1000}));
      extent += (shape_[axis] - 1) * strides[axis];
    }
    if (extent > arena_size - 200) return view_of(arena);
    std::vector<std::size_t> offsets{static_cast<std::size_t>(pick({0, 1, 64, 191}))};
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      for (const std::size_t outer : std::exchange(offsets, {})) {
        for (std::int64_t i = 0; i < shape_[axis]; ++i)
          offsets.push_back(outer + i * strides[axis]);
      }
    }
    const TensorDesc desc = TensorDesc("view", shape_, DType::uint8).with_strides(strides);
    return {arena.view(desc, offsets[0]), offsets};
  }

  void overwrite(Arena& arena) {
    arena.expected = noise();
    arena.buffer->copy_from_host(0, arena.expected.data(), arena_size, 0, stream_);
    stream_.synchronize();
  }

  void verify(const Arena& arena) {
    Bytes seen(arena_size);
    arena.buffer->copy_to_host(0, seen.data(), arena_size, 0, stream_);
    stream_.synchronize();
    EXPECT_TRUE(seen == arena.expected);
  }

  void copy(const PitchedView& from, const Bytes& source, const PitchedView& to, Bytes& target) {
    for (std::size_t i = 0; i < to.offsets.size(); ++i) {
      target[to.offsets[i]] = source[from.offsets[i]];
    }
    TensorBuffer::copy_tensor_buffer(from.buffer.get(), to.buffer.get(), {}, queue_);
    stream_.synchronize();
  }

  void copy_in(const PitchedView& view) {
    Bytes host = noise();
    copy(view_of(*TensorBuffer::wrap_host(arena_desc(), host.data())), host, view, first_.expected);
  }

  void copy_out(const PitchedView& view) {
    Bytes host = noise();
    Bytes expected = host;
    copy(view, first_.expected, view_of(*TensorBuffer::wrap_host(arena_desc(), host.data())),
         expected);
    EXPECT_TRUE(host == expected);
  }

  void copy_across(const PitchedView& view) {
    copy(view, first_.expected, view_of(*second_.buffer), second_.expected);
    verify(second_);
  }

  void fill(const PitchedView& view) {
    const auto value = static_cast<std::uint8_t>(random_());
    view.buffer->fill_bytes(value, queue_);
    for (const std::size_t offset : view.offsets) first_.expected[offset] = value;
  }

  void modify(const PitchedView& view) {
    auto scope = view.buffer->modify<std::uint8_t>();
    for (std::size_t i = 0; i < view.offsets.size(); ++i) {
      scope[i] += i;
      first_.expected[view.offsets[i]] += i;
    }
    scope.commit();
  }

  void sync_by_hand(const PitchedView& view) {
    auto* const host = reinterpret_cast<volatile std::uint8_t*>(first_.buffer->data().first);
    if (host == nullptr) return fill(view);
    view.buffer->sync_for_read();
    for (const std::size_t offset : view.offsets) {
      ASSERT_EQ(+host[offset], first_.expected[offset]) << "at " << offset;
      host[offset] = ++first_.expected[offset];
    }
    view.buffer->sync_for_write();
  }

  std::mt19937 random_;
  Stream stream_;
  Arena first_;
  Arena second_;
  std::vector<std::int64_t> shape_;
  std::optional<Stream> queue_;
};

void take_random_steps(Buffer first, Buffer second, unsigned seed) {
  RandomSteps steps(std::move(first), std::move(second), seed);
  for (int step = 0; step < 60 && !testing::Test::HasFailure(); ++step) {
    SCOPED_TRACE("step " + std::to_string(step));
    ASSERT_NO_THROW(steps.take_step());
  }
}

using PitchedViews = OnEveryBackend;

TEST_F(PitchedViews, ChangeTheirOwnBytesAndNoOthers) {
  unsigned seed = 0;
  for (const Place& place : places()) {
    // The second buffer is of the same place, and then of the next, which may be another device's.
    for (const Place& other : {place, places()[(&place - places().data() + 3) % places().size()]}) {
      SCOPED_TRACE(place.label + " and " + other.label);
      take_random_steps(place.create(RandomSteps::arena_desc()),
                        other.create(RandomSteps::arena_desc()), ++seed);
    }
  }
}

TEST_F(PitchedViews, DoSoInADmaBuf) {
  const doubles::DmaBuf exporter(2 * arena_size);
  const auto import = [&](std::uint64_t offset) {
    return TensorBuffer::import_memory(
        RandomSteps::arena_desc(),
        {MemoryHandle::Type::dma_buf, static_cast<std::uint64_t>(exporter.file.get()), offset},
        Device::open("phys:dmabuf"));
  };
  take_random_steps(import(64), places()[0].create(RandomSteps::arena_desc()), 1);
  EXPECT_EQ(exporter.unpaired_calls, 0);
}

}  // namespace
}  // namespace tbuf
