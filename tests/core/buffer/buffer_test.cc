// What the core does for every backend: addresses, views, scopes, wrapping and checks.
#include <tbuf/tbuf.h>

#include <array>
#include <numeric>

#include "tests/support/allocations.h"
#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

using Buffer = std::unique_ptr<TensorBuffer>;
using Floats = std::vector<float>;
using Int8s = std::vector<std::int8_t>;
using Address = std::pair<std::uint64_t, std::size_t>;

template <class T>
std::vector<T> counting(std::size_t count) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), T{});
  return values;
}

class Buffers : public testing::TestWithParam<std::tuple<const char*, MemoryKind>> {
 protected:
  Buffer create(const TensorDesc& desc) const { return TensorBuffer::create(desc, device_, kind_); }

  template <class T>
  Buffer with(const TensorDesc& desc, const std::vector<T>& values) const {
    return holding(desc, values, device_, kind_);
  }

  const Device device_ = Device::open(std::get<0>(GetParam()));
  const MemoryKind kind_ = std::get<1>(GetParam());
  const TensorDesc grid_{"grid", {3, 4}, DType::int8};
};

INSTANTIATE_TEST_SUITE_P(, Buffers,
                         testing::Values(std::tuple("cpu", MemoryKind::shared),
                                         std::tuple("sim", MemoryKind::host),
                                         std::tuple("sim", MemoryKind::shared),
                                         std::tuple("sim", MemoryKind::device)));

TEST_P(Buffers, AddressesAreCheckedAndAllocateNothing) {
  const Buffer buffer = create({"x", {2, 3, 4}, DType::float32});
  const bool on_host = buffer->get_location() < TensorBuffer::location_t::DEVICE_0;
  const auto address = [&](const Index& index) {
    return on_host ? buffer->data(index) : buffer->data_phy(index);
  };
  const std::uint64_t first = address({}).first;
  const std::vector<std::int32_t> last{1, 2, 3};
  std::array<Address, 2> found;
  EXPECT_EQ(allocations_in([&] { found = {address({1, 0, 1}), address(last)}; }), 0);
  EXPECT_EQ(found[0], Address(first + 52, 44));
  EXPECT_EQ(found[1], Address(first + 92, 4));
  EXPECT_GT(allocations_in([&] { buffer->to_string(); }), 0);

  EXPECT_REFUSED(buffer->data({2, 0, 0}), out_of_range, "[2, 0, 0]", "'x'");
  EXPECT_REFUSED(buffer->data_phy({0, -1, 0}), out_of_range, "[0, -1, 0]");
  EXPECT_REFUSED(buffer->data({0, 0}), invalid_argument, "rank");
  EXPECT_REFUSED(buffer->data(std::vector<int>(20)), invalid_argument, "rank");
}

TEST_P(Buffers, ARefusedCallChangesNothing) {
  const Buffer buffer = with(grid_, counting<std::int8_t>(12));
  Int8s host(13, 99);
  EXPECT_REFUSED(buffer->copy_from_host(0, host.data(), 13, 0), out_of_range, "13", "'grid'");
  EXPECT_REFUSED(buffer->copy_from_host(2, host.data(), 4, 1), out_of_range, "'grid'");
  EXPECT_REFUSED(buffer->copy_from_host(3, host.data(), 0, 0), out_of_range, "batch items");
  EXPECT_REFUSED(buffer->copy_from_host(1, host.data(), 2, SIZE_MAX), out_of_range, "'grid'");
  EXPECT_REFUSED(buffer->copy_from_host(0, nullptr, 1, 0), invalid_argument, "null");
  EXPECT_REFUSED(buffer->copy_to_host(1, host.data(), 9, 0), out_of_range, "'grid'");
  EXPECT_REFUSED(buffer->sync_for_write(UINT64_MAX, 2), out_of_range, "'grid'");
  EXPECT_REFUSED(buffer->sync_for_read(0, 13), out_of_range, "'grid'");
  EXPECT_REFUSED(buffer->write<std::int8_t>(10, 3), out_of_range, "elements");
  EXPECT_REFUSED(buffer->write<float>(), invalid_argument, "float32", "int8");
  EXPECT_REFUSED(buffer->view(grid_, 1), out_of_range, "view");
  EXPECT_REFUSED(buffer->item(3), out_of_range, "batch items");
  const Buffer longer = with({"longer", {4, 4}, DType::int8}, Int8s(16));
  EXPECT_REFUSED(TensorBuffer::copy_tensor_buffer(longer.get(), buffer.get()), invalid_argument,
                 "'longer'", "'grid'", "4 batch items");
  EXPECT_REFUSED(TensorBuffer::copy_tensor_buffer(nullptr, buffer.get()), invalid_argument, "null");
  EXPECT_EQ(values_of<std::int8_t>(*buffer), counting<std::int8_t>(12));
  EXPECT_EQ(host, Int8s(13, 99));
}

TEST_P(Buffers, DynamicShapesAreRefusedByName) {
  EXPECT_REFUSED(create({"boxes", {-1, 3}, DType::float32}), invalid_argument, "'boxes'");
  EXPECT_REFUSED(create({"image", {1, 3, -1, -1}, DType::float32}), invalid_argument, "'image'");
}

TEST_P(Buffers, AHostCopyRunsOnIntoLaterItems) {
  const Buffer buffer = with(grid_, Int8s(12));
  const Int8s ones(5, 1);
  buffer->copy_from_host(1, ones.data(), 5, 2);
  EXPECT_EQ(values_of<std::int8_t>(*buffer), (Int8s{0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0}));
}

TEST_P(Buffers, AnExceptionKeepsWhatAScopeModified) {
  const Buffer buffer = with(grid_, Int8s(12));
  const auto modify_and_throw = [&] {
    const auto all = buffer->modify<std::int8_t>();
    all[1] = 5;
    throw std::domain_error("later");
  };
  EXPECT_THROW(modify_and_throw(), std::domain_error);
  EXPECT_EQ(values_of<std::int8_t>(*buffer)[1], 5);
}

TEST_P(Buffers, ScopesTakeARangeAndSyncThemselves) {
  const Buffer buffer = create(grid_);
  std::ranges::fill(buffer->write<std::int8_t>(), 1);
  std::ranges::fill(buffer->write<std::int8_t>(2, 3), 2);
  {
    auto tail = buffer->modify<std::int8_t>(10);
    ASSERT_EQ(tail.size(), 2);
    tail[1] += 6;
    tail.commit();
    EXPECT_TRUE(tail.empty());
  }
  Int8s seen(12);
  const Stream stream(device_);
  buffer->copy_to_host(0, seen.data(), 12, 0, stream);
  stream.synchronize();
  EXPECT_EQ(seen, (Int8s{1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 7}));
}

TEST_P(Buffers, ViewsShareMemoryAndKeepItAlive) {
  Buffer parent = with(grid_, counting<std::int8_t>(12));
  const Buffer row = parent->item(1);
  const Buffer column = parent->view(TensorDesc("column", {3}, DType::int8).with_strides({4}), 2);
  set_values(*column, Int8s{-1, -2, -3});
  EXPECT_EQ(values_of<std::int8_t>(*parent), (Int8s{0, 1, -1, 3, 4, 5, -2, 7, 8, 9, -3, 11}));
  EXPECT_REFUSED(parent->view({"words", {2}, DType::int32}, 2), invalid_argument, "multiple");
  parent.reset();
  EXPECT_EQ(row->get_tensor()->get_shape(), (std::vector<std::int64_t>{1, 4}));
  EXPECT_EQ(values_of<std::int8_t>(*row), (Int8s{4, 5, -2, 7}));
}

TEST_P(Buffers, ItemsThatLieApartMakeARoundTrip) {
  const TensorDesc row("row", {1, 4}, DType::int8);
  const std::array rows{create(row), create(row), create(row)};
  const Buffer batch =
      TensorBuffer::from_items(std::array{rows[0].get(), rows[1].get(), rows[2].get()});
  EXPECT_FALSE(batch->is_contiguous());
  TensorBuffer::copy_tensor_buffer(with(grid_, counting<std::int8_t>(12)).get(), batch.get());
  EXPECT_EQ(values_of<std::int8_t>(*rows[2]), (Int8s{8, 9, 10, 11}));

  const Buffer back = create(grid_.with_dtype(DType::float32));
  TensorBuffer::copy_tensor_buffer(batch.get(), back.get());
  EXPECT_EQ(values_of<float>(*back), counting<float>(12));
  EXPECT_EQ(values_of<std::int8_t>(*batch), counting<std::int8_t>(12));
  EXPECT_REFUSED(batch->view({"across", {4}, DType::int8}, 2), invalid_argument, "lie apart");
}

TEST_P(Buffers, FixedPointRoundsTiesUpwardAndSaturates) {
  const TensorDesc real("real", {6}, DType::float32);
  const Buffer fixed = create(real.with_dtype(DType::int8).with_attr("fix_point", 1));
  TensorBuffer::copy_tensor_buffer(with(real, Floats{0.75, -0.75, 1.25, -1.25, 100, -100}).get(),
                                   fixed.get());
  EXPECT_EQ(values_of<std::int8_t>(*fixed), (Int8s{2, -1, 3, -2, 127, -128}));

  const Buffer byte =
      with(TensorDesc("byte", {1}, DType::int8).with_attr("fix_point", 3), Int8s{-1});
  const Buffer value = create(real.with_shape({1}));
  TensorBuffer::copy_tensor_buffer(byte.get(), value.get());
  EXPECT_EQ(values_of<float>(*value), Floats{-0.125});
}

TEST_P(Buffers, ASmallerBatchFillsTheFirstItems) {
  const Buffer target = with(grid_, Int8s(12, 9));
  TensorBuffer::copy_tensor_buffer(with({"one", {1, 4}, DType::float32}, counting<float>(4)).get(),
                                   target.get());
  EXPECT_EQ(values_of<std::int8_t>(*target), (Int8s{0, 1, 2, 3, 9, 9, 9, 9, 9, 9, 9, 9}));
}

TEST_P(Buffers, AVectorisedFormatIsPadded) {
  const TensorDesc linear("x", {1, 13, 2, 1}, DType::float32);
  const Buffer packed = create(linear.with_format(Format::chw32));
  const Buffer back = create(linear);
  TensorBuffer::copy_tensor_buffer(with(linear, counting<float>(26)).get(), packed.get());
  TensorBuffer::copy_tensor_buffer(packed.get(), back.get());
  EXPECT_EQ(values_of<float>(*packed).at(44), 25);
  EXPECT_EQ(values_of<float>(*back), counting<float>(26));
}

TEST_P(Buffers, ANarrowTypeSparesTheByteAfterIt) {
  const Buffer source = with({"x", {3}, DType::float32}, Floats{1, 0, 1});
  for (const DType dtype : {DType::int4, DType::boolean, DType::float8_e4m3fn}) {
    const Buffer room = with({"room", {4}, DType::int8}, Int8s(4, 0x55));
    const Buffer narrow = room->view({"narrow", {3}, dtype});
    TensorBuffer::copy_tensor_buffer(source.get(), narrow.get());
    EXPECT_EQ(values_of<std::int8_t>(*room).at(dtype == DType::int4 ? 2 : 3), 0x55);
    const Buffer back = create(*source->get_tensor());
    TensorBuffer::copy_tensor_buffer(narrow.get(), back.get());
    EXPECT_EQ(values_of<float>(*back), (Floats{1, 0, 1}));
  }
}

TEST_P(Buffers, RankZeroIsOneElement) {
  const Buffer scalar = with({"scalar", {}, DType::float32}, Floats{2.5});
  const Buffer whole = create({"whole", {}, DType::int8});
  TensorBuffer::copy_tensor_buffer(scalar.get(), whole.get());
  EXPECT_EQ(values_of<std::int8_t>(*whole), Int8s{2});
}

TEST(Wrapping, ConstMemoryIsNeverWritten) {
  const Int8s constant{1, 2};
  const Buffer buffer = TensorBuffer::wrap_host({"c", {2}, DType::int8}, constant.data());
  EXPECT_EQ(values_of<std::int8_t>(*buffer), constant);
  EXPECT_REFUSED(buffer->fill_bytes(0), invalid_argument, "read-only");
  EXPECT_REFUSED(buffer->item(0)->modify<std::int8_t>(), invalid_argument, "read-only");
}

TEST(Wrapping, AReleaseRunsOnceAfterViewsAndQueuedWork) {
  const Stream late(Device::open("sim?latency=600000000"));
  const TensorDesc desc("host", {4}, DType::int8);
  Int8s memory(4);
  int releases = 0;
  const auto release = [&] { ++releases; };
  EXPECT_REFUSED(TensorBuffer::wrap_host(desc.with_shape({-1}), memory.data(), release),
                 invalid_argument, "dynamic");
  TensorBuffer::wrap_host(desc, memory.data(), release)->item(3)->fill_bytes(7, late);
  EXPECT_EQ(releases, 0);
  late.synchronize();
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(memory, (Int8s{0, 0, 0, 7}));
}

TEST(Wrapping, ABorrowersDestructorWaitsForItsWork) {
  const Stream late(Device::open("sim?latency=600000000"));
  Int8s memory(4);
  TensorBuffer::wrap_host({"host", {4}, DType::int8}, memory.data())->fill_bytes(7, late);
  EXPECT_EQ(memory, Int8s(4, 7));
}

TEST(Wrapping, UnownedAddressesAreChecked) {
  const Device sim = Device::open("sim");
  const TensorDesc desc("x", {2, 4}, DType::float32);
  const Buffer owner = TensorBuffer::create(desc, sim);
  const std::uint64_t at = owner->data_phy().first;
  const std::uint64_t addresses[] = {at, at, at};
  const auto unowned = [&](const TensorDesc& as, std::size_t count,
                           const std::optional<Device>& on) {
    return TensorBuffer::create_unowned_device_tensor_buffer(&as, addresses, count, on);
  };
  EXPECT_EQ(unowned(desc, 1, sim)->get_tensor()->get_shape()[0], 1);
  EXPECT_REFUSED(unowned(desc, 3, sim), invalid_argument, "3 addresses", "batch of 2");
  EXPECT_REFUSED(unowned(desc.with_attr("ddr_addr", 64), 1, sim), invalid_argument, "ddr_addr");
  EXPECT_REFUSED(TensorBuffer::wrap_device(desc, at + 1, sim), invalid_argument, "multiple");

  EXPECT_REFUSED(unowned(desc, 1, {}), invalid_argument, "TBUF_DEVICE");
  setenv("TBUF_DEVICE", "auto", 1);
  EXPECT_REFUSED(unowned(desc, 1, {}), invalid_argument, "TBUF_DEVICE");
  setenv("TBUF_DEVICE", "sim", 1);
  EXPECT_EQ(unowned(desc, 1, {})->get_device(), sim);
  unsetenv("TBUF_DEVICE");
}

/// A user's own non-coherent memory: two items of four bytes, which the host sees through a cache.
class Board : public TensorBuffer {
 public:
  Board() : TensorBuffer({"board", {2, 4}, DType::int8}, location_t::HOST_PHY) {}

  std::array<Int8s, 2> cache{Int8s(4), Int8s(4)};
  std::array<Int8s, 2> memory{Int8s{1, 2, 3, 4}, Int8s{5, 6, 7, 8}};
  bool broken = false;

 private:
  ItemAddress locate_item(std::size_t item) override {
    return {cache.at(item).data(), 0x1000 * (item + 1)};
  }
  void invalidate_item(std::size_t item, std::size_t offset, std::size_t size) override {
    std::copy_n(&memory.at(item).at(offset), size, &cache[item][offset]);
  }
  void flush_item(std::size_t item, std::size_t offset, std::size_t size) override {
    if (broken) throw Error(ErrorCode::device, "the bus is down");
    std::copy_n(&cache.at(item).at(offset), size, &memory[item][offset]);
  }
};

TEST(Subclass, GetsAddressesCopiesAndSyncsFromAFewVirtuals) {
  Board board;
  EXPECT_EQ(board.data_phy({1, 1}), Address(0x2001, 3));
  const Buffer floats =
      TensorBuffer::create({"floats", {2, 4}, DType::float32}, Device::open("sim"));
  TensorBuffer::copy_tensor_buffer(&board, floats.get());
  EXPECT_EQ(values_of<float>(*floats), (Floats{1, 2, 3, 4, 5, 6, 7, 8}));

  board.cache = {Int8s(4, -1), Int8s(4, -2)};
  board.sync_for_write(1, 2);  // It fits in one item, so it applies to both.
  EXPECT_EQ(board.memory, (std::array{Int8s{1, -1, -1, 4}, Int8s{5, -2, -2, 8}}));
  board.sync_for_write(3, 2);
  EXPECT_EQ(board.memory, (std::array{Int8s{1, -1, -1, -1}, Int8s{-2, -2, -2, 8}}));
}

TEST(Subclass, AFlushThatFailsInAScopesDestructorIsRaisedByTheNextUse) {
  Board board;
  board.broken = true;
  EXPECT_REFUSED(board.write<std::int8_t>().commit(), device, "the bus is down");
  std::ranges::fill(board.write<std::int8_t>(), 0);
  EXPECT_REFUSED(board.sync_for_read(), device, "the bus is down");
  EXPECT_EQ(values_of<std::int8_t>(board), (Int8s{1, 2, 3, 4, 5, 6, 7, 8}));
}

}  // namespace
}  // namespace tbuf
