// Long runs and large tensors.
#include <malloc.h>
#include <unistd.h>

#include <filesystem>

#include "tests/core/runner/test_ops.h"
#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

namespace fs = std::filesystem;

std::ptrdiff_t entries_in(const char* folder) {
  return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
}

struct Usage {
  std::size_t heap = mallinfo2().uordblks + mallinfo2().hblkhd;
  std::ptrdiff_t descriptors = entries_in("/proc/self/fd");
  std::ptrdiff_t threads = entries_in("/proc/self/task");
};

/// Most jobs are never waited for, as in a program that only ever looks at the latest result.
void soak(const char* uri, int jobs) {
  const Device device = Device::open(uri);
  const auto runner = Runner::create(test_ops::scaling({1, 4}), device);
  const auto run = [&](int count) {
    const Stream stream(device);
    for (int job = 1; job <= count; ++job) {
      const auto value = static_cast<float>(job);
      const auto input = holding({"x", {1, 4}, DType::float32}, std::vector(4, value), device);
      runner->execute_async({input.get()}, runner->get_outputs(),
                            job / 1000 % 2 == 0 ? std::optional(stream) : std::nullopt);
      if (job % 50 == 0) {
        ASSERT_EQ(values_of<float>(*runner->get_outputs()[0])[3], 2 * value);
      }
    }
  };
  run(jobs / 20);
  const Usage before;
  const std::uint64_t device_bytes = device.statistics().bytes_allocated;
  run(jobs);
  const Usage after;
  // Tables that have a bound still grow by about 30 KB after the first jobs, however many follow.
  EXPECT_LT(after.heap, before.heap + jobs * 3 / 4) << "a leak of a byte in each job would show";
  EXPECT_EQ(after.descriptors, before.descriptors);
  EXPECT_LE(after.threads, before.threads + 1) << "one that was just joined may still be listed";
  EXPECT_EQ(device.statistics().bytes_allocated, device_bytes);
}

TEST(Soak, AMillionJobsOnCpu) { soak("cpu", 1'000'000); }
TEST(Soak, JobsOnSim) { soak("sim", 100'000); }

TEST(FiveGibibytes, GoThroughViewsSyncConversionSaveAndLoad) {
  constexpr std::uint64_t gibibyte = 1 << 30;
  if (std::uint64_t(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) < 14 * gibibyte ||
      fs::space(testing::TempDir()).available < 6 * gibibyte) {
    GTEST_SKIP() << "it needs a machine with 14 GiB of memory, and 6 GiB of free disk";
  }
  constexpr std::int64_t row = 1 << 20;
  constexpr std::int64_t rows = 5 << 10;
  const Device cpu = Device::open("cpu");
  const TensorDesc desc("large", {rows, row}, DType::uint8);
  const auto mark = [](std::int64_t index) { return static_cast<std::uint8_t>(index % 251); };
  const auto expect_marks = [&](TensorBuffer& buffer, int shift) {
    for (std::int64_t index = 0; index < rows; ++index) {
      const auto ends =
          buffer.view(TensorDesc("ends", {2}, DType::int8).with_strides({row - 1}), index * row);
      ASSERT_EQ(values_of<std::int8_t>(*ends), std::vector<std::int8_t>(2, mark(index) - shift))
          << index;
    }
  };

  // Syncs mean something only on sim, which pays for just the rows that are touched.
  {
    const auto shared = TensorBuffer::create(desc, Device::open("sim?memory=6G"));
    const auto [address, size] = shared->data({rows - 1, 1});
    ASSERT_EQ(size, row - 1);
    *reinterpret_cast<std::uint8_t*>(address) = 7;
    shared->sync_for_write((rows - 1) * row + 1, 1);
    const auto seen = TensorBuffer::wrap_device(
        {"seen", {1}, DType::uint8}, shared->data_phy({rows - 1, 1}).first, shared->get_device());
    EXPECT_EQ(seen->read<std::uint8_t>()[0], 7);
    seen->fill_bytes(8);
    shared->sync_for_read((rows - 1) * row + 1, 1);
    EXPECT_EQ(*reinterpret_cast<std::uint8_t*>(address), 8);
  }

  const fs::path path = fs::path(testing::TempDir()) / "large.npy";
  {
    auto source = TensorBuffer::create(desc, cpu);
    for (std::int64_t index = 0; index < rows; ++index)
      source->item(index)->fill_bytes(mark(index));
    const auto converted = TensorBuffer::create(desc.with_dtype(DType::int8), cpu);
    TensorBuffer::copy_tensor_buffer(source.get(), converted.get(), {.mean = {128}});
    source.reset();
    expect_marks(*converted, 128);
    save(path, *converted);
  }
  const auto loaded = load(path, cpu);
  fs::remove(path);
  EXPECT_EQ(loaded->get_tensor()->get_data_size(), std::size_t{5} << 30);
  expect_marks(*loaded, 128);
}

}  // namespace
}  // namespace tbuf
