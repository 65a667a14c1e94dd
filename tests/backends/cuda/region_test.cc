// How many of the driver's copies a pitched view takes, on the double.
#include <filesystem>

#include "tests/backends/cuda/double_fixture.h"

namespace tbuf {
namespace {

using Buffer = std::unique_ptr<TensorBuffer>;
using Shape = std::vector<std::int64_t>;

class Regions : public OnDouble {
 protected:
  /// Copies dense host bytes into a view with these strides and back, and checks every byte of the
  /// buffer. Returns how many copies of the driver each of the two took.
  static std::pair<std::uint64_t, std::uint64_t> copies_for(const Shape& shape,
                                                            const Shape& strides, MemoryKind kind,
                                                            bool pinned) {
    const Device device = Device::open("cuda:0");
    const TensorDesc dense("view", shape, DType::uint8);
    const TensorDesc pitched = dense.with_strides(strides);
    const Buffer whole = TensorBuffer::create(bytes(pitched.get_storage_size() + 20), device, kind);
    whole->fill_bytes(0);
    const Buffer view = whole->view(pitched, 10);
    const Buffer host =
        TensorBuffer::create(dense, pinned ? device : Device::open("cpu"), MemoryKind::host);
    const Bytes values = pattern(dense.get_data_size());
    host->copy_from_host(0, values.data(), values.size(), 0);

    const Counted pageable("pageable copies");
    const Counted up("copies");
    TensorBuffer::copy_tensor_buffer(host.get(), view.get());
    const std::uint64_t uploads = *up;
    Bytes expected(whole->get_tensor()->get_data_size());
    TensorBuffer::copy_tensor_buffer(host.get(),
                                     TensorBuffer::wrap_host(pitched, &expected[10]).get());
    EXPECT_TRUE(contents(*whole) == expected);

    host->fill_bytes(0);
    const Counted down("copies");
    TensorBuffer::copy_tensor_buffer(view.get(), host.get());
    EXPECT_TRUE(contents(*host) == values);
    EXPECT_EQ(*pageable, 0U);
    return {uploads, *down};
  }
};

using testing::Le;
using testing::Pair;

TEST_F(Regions, APictureGoesIntoAPitchedViewInOneCopy) {
  for (const MemoryKind kind : {MemoryKind::shared, MemoryKind::device}) {
    for (const bool pinned : {false, true}) {
      EXPECT_THAT(copies_for({1, 360, 640, 3}, {1080 * 5760, 5760, 3, 1}, kind, pinned),
                  Pair(1, Le(2)));
    }
  }
}

TEST_F(Regions, PlanesAWholeNumberOfRowsApartAreOneCopyToo) {
  const Counted copies("cuMemcpy3DAsync");
  EXPECT_THAT(copies_for({3, 50, 100}, {60 * 300, 300, 1}, MemoryKind::shared, false), Pair(1, 1));
  EXPECT_EQ(*copies, 2U);
}

TEST_F(Regions, OtherAxesAreLoopedOverAndTheLongestGoToTheDriver) {
  const auto copies = [](const Shape& shape, const Shape& strides) {
    return copies_for(shape, strides, MemoryKind::shared, false);
  };
  EXPECT_THAT(copies({3, 50, 100}, {20'001, 300, 1}), Pair(3, 3));
  EXPECT_THAT(copies({50, 3, 100}, {1001, 300, 1}), Pair(3, 3));
  EXPECT_THAT(copies({2, 5, 7, 100}, {30'000, 3000, 300, 1}), Pair(2, 2));
}

TEST_F(Regions, APitchPastTheGpusLimitGoesRowByRow) {
  cuda_double::set_machine({.max_pitch = 1000});
  EXPECT_THAT(copies_for({4, 100}, {1000, 1}, MemoryKind::shared, false), Pair(1, 1));
  EXPECT_THAT(copies_for({4, 100}, {1001, 1}, MemoryKind::shared, false), Pair(4, 4));
}

TEST_F(Regions, PageableRowsArePackedIntoTheRingsSlots) {
  const auto uploads = [](const Shape& shape, const Shape& strides) {
    return copies_for(shape, strides, MemoryKind::device, false).first;
  };
  EXPECT_EQ(uploads({1080, 5760}, {6000, 1}), 6U);
  EXPECT_EQ(uploads({2, 3, 1'500'000}, {5'000'000, 1'600'000, 1}), 12U);
  EXPECT_EQ(uploads({2, 5, 400, 1000}, {3'000'000, 550'000, 1100, 1}), 6U);
}

TEST_F(Regions, APitchedViewGoesToAnotherGpuInOneCopy) {
  const TensorDesc dense("view", {3, 50, 100}, DType::uint8);
  const Bytes values = pattern(dense.get_data_size());
  const auto pitched = [&](const char* uri, const Shape& strides) {
    return TensorBuffer::create(dense.with_strides(strides), Device::open(uri), MemoryKind::device);
  };
  const Buffer from = pitched("cuda:0", {60 * 300, 300, 1});
  from->copy_from_host(0, values.data(), values.size(), 0);
  for (const auto& [strides, count] :
       {std::pair{Shape{51 * 101, 101, 1}, 1U}, {{6000, 101, 1}, 3U}}) {
    const Buffer to = pitched("cuda:1", strides);
    const Counted copies("copies");
    const Counted direct("direct peer copies");
    TensorBuffer::copy_tensor_buffer(from.get(), to.get());
    EXPECT_EQ(*copies, count);
    EXPECT_EQ(*direct, count);
    EXPECT_TRUE(contents(*to) == values);
  }
}

TEST_F(Regions, RowsGoIntoMappedMemoryInOneLaunch) {
  const Stream stream(Device::open("cuda:0?mirror=0"));
  for (const auto& [shape, strides] : {std::pair{Shape{3, 50, 100}, Shape{20'004, 300, 1}},
                                       {{3, 50, 101}, {20'001, 303, 1}},
                                       {{2, 5000}, {6000, 1}}}) {
    const TensorDesc dense("view", shape, DType::uint8);
    const TensorDesc pitched = dense.with_strides(strides);
    const Buffer whole = TensorBuffer::create(bytes(pitched.get_storage_size()), stream.device());
    whole->fill_bytes(0);
    const Bytes values = pattern(dense.get_data_size());
    const Buffer host = TensorBuffer::wrap_host(dense, values.data());
    const Counted launches("cuLaunchKernel");
    const Counted copies("copies");
    TensorBuffer::copy_tensor_buffer(host.get(), whole->view(pitched).get(), {}, stream);
    Bytes expected(pitched.get_storage_size());
    TensorBuffer::copy_tensor_buffer(host.get(),
                                     TensorBuffer::wrap_host(pitched, expected.data()).get());
    EXPECT_TRUE(contents(*whole) == expected);
    EXPECT_EQ(*launches, 1U);
    EXPECT_EQ(*copies, 0U);
  }
}

TEST_F(Regions, ATransposedViewIsSavedInAHandfulOfTransfers) {
  const Device device = Device::open("cuda:0");
  const std::filesystem::path path = testing::TempDir() + "transposed.npy";
  for (const MemoryKind kind : {MemoryKind::shared, MemoryKind::device}) {
    const Buffer matrix =
        TensorBuffer::create(TensorDesc("matrix", {1024, 1025}, DType::float32), device, kind);
    {
      auto values = matrix->write<float>();
      std::iota(values.begin(), values.end(), 0.0F);
    }
    const Buffer transposed = matrix->view(
        TensorDesc("transposed", {1025, 1024}, DType::float32).with_strides({1, 1025}));
    const std::uint64_t before = device.statistics().transfers;
    const Counted copies("copies");
    save(path, *transposed);
    EXPECT_LE(device.statistics().transfers - before, 4U);
    EXPECT_LE(*copies, 12U);  // A transfer to pageable memory is a copy for each MiB.
    const Buffer saved = load(path, Device::open("cpu"));
    EXPECT_EQ(saved->read<float>()[1024 * 1024 + 3], 3 * 1025 + 1024);
  }
}

TEST_F(Regions, TheDoubleRefusesWhatTheDriversHeaderRulesOut) {
  cuda_double::set_machine({.max_pitch = 1000});
  const Application application;
  const Buffer memory = TensorBuffer::create(bytes(1000), Device::open("cuda:0?cache=0"));
  const CUDA_MEMCPY3D good{.srcMemoryType = CU_MEMORYTYPE_HOST,
                           .srcHost = reinterpret_cast<void*>(memory->data().first),
                           .srcPitch = 100,
                           .srcHeight = 5,
                           .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                           .dstDevice = memory->data_phy().first,
                           .dstPitch = 100,
                           .dstHeight = 5,
                           .WidthInBytes = 100,
                           .Height = 5,
                           .Depth = 2};
  const auto report_on = [&](auto member, std::size_t value) {
    const cuda_double::ExpectMisuse misuse;
    CUDA_MEMCPY3D copy = good;
    copy.*member = value;
    cuMemcpy3DAsync(&copy, nullptr);
    cuStreamSynchronize(nullptr);
    return misuse.reports.empty() ? "" : misuse.reports[0];
  };
  EXPECT_EQ(report_on(&CUDA_MEMCPY3D::Depth, 2), "");
  EXPECT_THAT(report_on(&CUDA_MEMCPY3D::Depth, 3), testing::HasSubstr("out of bounds"));
  EXPECT_THAT(report_on(&CUDA_MEMCPY3D::dstXInBytes, 1), testing::HasSubstr("less than a row"));
  EXPECT_THAT(report_on(&CUDA_MEMCPY3D::srcHeight, 4), testing::HasSubstr("less than a slice"));
  EXPECT_THAT(report_on(&CUDA_MEMCPY3D::srcPitch, 1001), testing::HasSubstr("MAX_PITCH"));
  EXPECT_THAT(report_on(&CUDA_MEMCPY3D::srcLOD, 1), testing::HasSubstr("must be 0"));
}

}  // namespace
}  // namespace tbuf
