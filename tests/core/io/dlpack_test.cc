#include <dlpack/dlpack.h>

#include "tests/everyday/suite.h"

namespace tbuf::everyday {
namespace {

EVERYDAY_SUITE(DLPack);

/// Another framework's int32 tensor, over the host's values 0 to 5.
struct Producer {
  Producer(Shape sizes, Shape steps) : shape(std::move(sizes)), strides(std::move(steps)) {
    managed.dl_tensor = {values.data(),
                         {kDLCPU, 0},
                         static_cast<std::int32_t>(shape.size()),
                         {kDLInt, 32, 1},
                         shape.data(),
                         strides.empty() ? nullptr : strides.data(),
                         0};
  }

  std::vector<std::int32_t> values{0, 1, 2, 3, 4, 5};
  Shape shape;
  Shape strides;
  int deletions = 0;
  DLManagedTensorVersioned managed{
      {1, 0}, this, [](auto* self) { ++static_cast<Producer*>(self->manager_ctx)->deletions; }};
};

TEST(DLPackImport, KeepsStridesAndOffsetAndDeletesOnceAfterItsViews) {
  Producer producer({2, 1, 2}, {1, -7, 3});
  producer.managed.dl_tensor.byte_offset = 4;
  auto buffer = from_dlpack(&producer.managed);
  EXPECT_THAT(contents<std::int32_t>(*buffer), ElementsAre(1, 4, 2, 5));
  auto view = buffer->item(0);
  buffer.reset();
  view->fill_bytes(0);
  EXPECT_THAT(producer.values, ElementsAre(0, 0, 2, 3, 0, 5));
  EXPECT_EQ(producer.deletions, 0);
  view.reset();
  EXPECT_EQ(producer.deletions, 1);
}

TEST(DLPackImport, TakesLegacyTensorsWithNoStridesOrDeleter) {
  const Producer producer({2, 3}, {});
  DLManagedTensor legacy{producer.managed.dl_tensor, nullptr, nullptr};
  EXPECT_EQ(contents<std::int32_t>(*from_dlpack(&legacy)), producer.values);
}

TEST(DLPackImport, DeletesWhatItRefuses) {
  using Managed = DLManagedTensorVersioned;
  const std::vector<std::pair<std::string, void (*)(Managed&)>> faults{
      {"major version is 2", [](Managed& all) { all.version.major = 2; }},
      {"negative stride", [](Managed& all) { all.dl_tensor.strides[0] = -1; }},
      {"rank is 9", [](Managed& all) { all.dl_tensor.ndim = 9; }},
      {"4 lanes", [](Managed& all) { all.dl_tensor.dtype.lanes = 4; }},
      {"code 5", [](Managed& all) { all.dl_tensor.dtype.code = kDLComplex; }},
      {"no backend", [](Managed& all) { all.dl_tensor.device.device_type = kDLMetal; }},
      {"say which device", [](Managed& all) { all.dl_tensor.device.device_type = kDLExtDev; }},
      {"not packed",
       [](Managed& all) {
         all.dl_tensor.dtype.bits = 4;
         all.flags = DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;
       }},
  };
  for (const auto& fault : faults) {
    Producer producer({2}, {1});
    fault.second(producer.managed);
    EXPECT_REFUSED(from_dlpack(&producer.managed), unsupported, fault.first);
    EXPECT_EQ(producer.deletions, 1) << fault.first;
  }
  Producer producer({2}, {1});
  EXPECT_REFUSED(from_dlpack(&producer.managed, {.device = Device::open("sim")}), invalid_argument,
                 "not on sim");
  producer.managed.dl_tensor.data = nullptr;
  EXPECT_REFUSED(from_dlpack(&producer.managed), invalid_argument, "null");
  EXPECT_EQ(producer.deletions, 2);
}

TEST_P(DLPack, ExportsDescribeTheMemoryAndKeepItAlive) {
  const std::uint64_t before = device.statistics().bytes_allocated;
  Tensor tensor({2, 3}, DType::float32, device);
  tensor.arange();
  DLManagedTensorVersioned* managed = to_dlpack(
      *tensor.buffer()->view(TensorDesc("t", {2, 2}, DType::float32).with_strides({3, 1}), 4));
  const DLTensor& shared = managed->dl_tensor;
  EXPECT_EQ(static_cast<char*>(shared.data) + shared.byte_offset,
            static_cast<void*>(tensor.ptr<float>() + 1));
  EXPECT_EQ(shared.device.device_type, device == cpu                ? kDLCPU
                                       : device.backend() == "cuda" ? kDLCUDA
                                                                    : kDLExtDev);
  EXPECT_THAT(Shape(shared.strides, shared.strides + shared.ndim), ElementsAre(3, 1));
  EXPECT_THAT((std::vector<int>{shared.dtype.code, shared.dtype.bits, shared.dtype.lanes}),
              ElementsAre(2, 32, 1));
  EXPECT_EQ(managed->version.major, 1);
  tensor.release();
  const bool says_where = shared.device.device_type != kDLExtDev;
  EXPECT_THAT(contents<float>(*from_dlpack(
                  managed, {.device = says_where ? std::nullopt : std::optional(device)})),
              ElementsAre(1, 2, 4, 5));
  EXPECT_EQ(device.statistics().bytes_allocated, before);
}

TEST_P(DLPack, EveryDtypeAndScalarsAndEmptyTensorsComeBack) {
  for (const DType dtype : all_dtypes()) {
    for (const Shape& shape : {Shape{}, Shape{0, 4}, Shape{3}}) {
      const Tensor tensor(shape, dtype, device);
      const Tensor back(from_dlpack(to_legacy_dlpack(*tensor.buffer()), {.device = device}));
      EXPECT_EQ(back.dtype(), dtype);
      EXPECT_EQ(back.shape(), shape);
      EXPECT_EQ(back.ptr(), tensor.ptr());
    }
  }
}

TEST_P(DLPack, ReadOnlyStaysReadOnly) {
  const Tensor tensor({2}, DType::int8, device);
  DLManagedTensorVersioned* managed = to_dlpack(*tensor.buffer());
  EXPECT_EQ(managed->flags, 0);
  managed->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  const auto buffer = from_dlpack(managed, {.device = device});
  EXPECT_REFUSED(buffer->fill_bytes(0), invalid_argument, "read-only");
  EXPECT_REFUSED(to_legacy_dlpack(*buffer), unsupported, "read-only");
  EXPECT_TRUE(from_dlpack(to_dlpack(*buffer), {.device = device})->is_read_only());
  EXPECT_FALSE(tensor.buffer()->is_read_only());
}

TEST(DLPackExport, SharedMemoryGoesAsItsMappingSyncedAndReadOnly) {
  const Device sim = Device::open("sim");
  const Stream stream(sim);
  const auto shared = TensorBuffer::create({"t", {3}, DType::int8}, sim);
  shared->fill_bytes(5, stream);
  const auto mapping = from_dlpack(to_dlpack(*shared));
  EXPECT_EQ(mapping->data(), shared->data());
  EXPECT_TRUE(mapping->is_read_only());
  EXPECT_THAT(contents<std::int8_t>(*mapping), ElementsAre(5, 5, 5));
  EXPECT_REFUSED(to_legacy_dlpack(*shared), unsupported, "read-only");
}

TEST_P(DLPack, RefusesWhatItCannotDescribe) {
  const TensorDesc desc("t", {1, 3, 1, 1}, DType::int8);
  const auto padded = TensorBuffer::create(desc.with_format(Format::chw4), device);
  EXPECT_REFUSED(to_dlpack(*padded), unsupported, "vectorised");
  const auto first = TensorBuffer::create(desc, device);
  const auto second = TensorBuffer::create(desc, device);
  EXPECT_REFUSED(to_dlpack(*TensorBuffer::from_items(std::vector{first.get(), second.get()})),
                 unsupported, "apart");
}

TEST_P(DLPack, AnotherStreamSeesALateFill) {
  const Stream producer(device);
  const Stream consumer(device);
  Tensor tensor({1 << 16}, DType::uint8, device);
  tensor.memset(1);
  tensor.memset(7, producer);
  const Tensor received(
      from_dlpack(to_dlpack(*tensor.buffer(), consumer), {.device = device, .stream = consumer}));
  const Tensor copy = received.clone(consumer);
  consumer.synchronize();
  EXPECT_THAT(contents<std::uint8_t>(copy), Each(7));
}

}  // namespace
}  // namespace tbuf::everyday
