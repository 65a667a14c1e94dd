// A driver that fails, and a process that ends or forks with a device open.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "tests/backends/vulkan/application.h"
#include "tests/backends/vulkan/fixture.h"

namespace tbuf::vulkan_test {
namespace {

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

/// Allocates each kind of memory, transfers, converts, exports and imports.
void use_everything(const Device& gpu) {
  const Bytes input = noise(3000);
  Bytes output(input.size());
  const Stream stream(gpu);
  const Buffer host = holding_bytes(input, gpu, MemoryKind::host);
  const Buffer shared = holding_bytes(input, gpu, MemoryKind::shared);
  const Buffer wide = TensorBuffer::create(bytes_desc(3000).with_dtype(DType::int16), stream);
  const Buffer result = holding_bytes(Bytes(3000), Device::open("vulkan:0?export=1"));
  const MemoryHandle handle = result->export_memory(MemoryHandle::Type::opaque_fd);
  const std::shared_ptr<void> closer(nullptr,
                                     [&](void*) { close(static_cast<int>(handle.value)); });
  const Buffer imported = TensorBuffer::import_memory(bytes_desc(3000), handle, gpu);
  const Buffer sink = TensorBuffer::wrap_host(bytes_desc(3000), output.data());
  for (const auto& [from, to] : {std::pair(&host, &shared), std::pair(&shared, &wide),
                                 std::pair(&wide, &imported), std::pair(&imported, &sink)}) {
    TensorBuffer::copy_tensor_buffer(from->get(), to->get(), {}, stream);
  }
  stream.synchronize();
  EXPECT_EQ(output, input);
}

class DoubleFailure : public testing::TestWithParam<const char*> {
 protected:
  ~DoubleFailure() override { control().calls_until_failure = 0; }

  /// Fails each call in turn, until a run needs fewer. Returns the messages.
  std::vector<Error> fail_each_call(VkResult failure) {
    std::vector<Error> errors;
    use_everything(Device::open("vulkan:0"));  // The driver and the layers open files of their own.
    const std::ptrdiff_t descriptors = open_descriptors();
    control().failure = failure;
    for (int call = 1; !HasFailure(); ++call) {
      SCOPED_TRACE("call " + std::to_string(call));
      control().calls_until_failure = call;
      try {
        use_everything(Device::open("vulkan:0"));
      } catch (const Error& error) {
        errors.push_back(error);
      }
      EXPECT_EQ(control().live_objects, 0);
      EXPECT_EQ(open_descriptors(), descriptors);
      if (control().calls_until_failure > 0) break;
    }
    return errors;
  }

  const OnMachine machine_{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Double, DoubleFailure, testing::Values("discrete", "noncoherent"),
                         [](const auto& info) { return info.param; });

TEST_P(DoubleFailure, OutOfMemoryAtEachCallLeaksNothing) {
  const std::vector<Error> errors = fail_each_call(VK_ERROR_OUT_OF_DEVICE_MEMORY);
  EXPECT_GT(errors.size(), 15);
  for (const Error& error : errors) {
    const bool is_lost = std::string_view(error.what()).find("was lost") != std::string_view::npos;
    EXPECT_EQ(error.code(), is_lost ? ErrorCode::device : ErrorCode::out_of_memory) << error.what();
  }
}

TEST_P(DoubleFailure, ALossAtEachCallLeaksNothing) {
  const std::vector<Error> errors = fail_each_call(VK_ERROR_DEVICE_LOST);
  EXPECT_GT(errors.size(), 1);
  for (const Error& error : errors) {
    EXPECT_EQ(error.code(), ErrorCode::device);
    EXPECT_THAT(error.what(), testing::HasSubstr("lost"));
  }
}

TEST(DoubleLoss, FailsEveryLaterCallUntilTheDeviceIsOpenedAfresh) {
  {
    const Buffer buffer = holding_bytes(noise(64), Device::open("vulkan:0"));
    control().failure = VK_ERROR_DEVICE_LOST;
    control().calls_until_failure = 1;
    EXPECT_REFUSED(buffer->fill_bytes(1), device, "vkQueueSubmit", "VK_ERROR_DEVICE_LOST");
    EXPECT_REFUSED(seen_by_gpu(*buffer), device, "lost");
  }
  use_everything(Device::open("vulkan:0"));
}

TEST(DoubleLoss, SparesADeviceThatWaitsForTheLostOne) {
  Application application(0);
  const Device healthy = vulkan::adopt_device(application.foreign());
  const Buffer kept = holding_bytes(noise(64), healthy);
  for (const int call : {1, 2, 3}) {
    const Stream doomed(Device::open("vulkan:0"));
    const Buffer buffer = TensorBuffer::create(bytes_desc(64 << 20), doomed);
    buffer->fill_bytes(1, doomed);
    const Event filled = doomed.record();
    control().failure = VK_ERROR_DEVICE_LOST;
    control().calls_until_failure = call;
    try {
      Stream(healthy).wait(filled);
      filled.synchronize();
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::device);
    }
    control().calls_until_failure = 0;
    EXPECT_EQ(seen_by_gpu(*kept), noise(64));
  }
}

TEST(DoubleDownloads, ThatAreNotDeliveredFailEveryStreamThatHadOne) {
  const OnMachine machine("noncoherent");
  int failed_runs = 0;
  for (int call = 1; call < 8; ++call) {
    std::array outputs{Bytes(64), Bytes(64)};
    const Device gpu = Device::open("vulkan:0");
    const Buffer buffer = holding_bytes(noise(64), gpu);
    const std::array streams{Stream(gpu), Stream(gpu)};
    for (const int i : {0, 1}) buffer->copy_to_host(0, outputs[i].data(), 64, 0, streams[i]);
    control().failure = VK_ERROR_OUT_OF_HOST_MEMORY;
    control().calls_until_failure = call;
    for (const int i : {1, 0}) {
      try {
        streams[i].synchronize();
        EXPECT_EQ(outputs[i], noise(64)) << "call " << call;
      } catch (const Error&) {
        ++failed_runs;
      }
    }
    control().calls_until_failure = 0;
  }
  EXPECT_GT(failed_runs, 0);
}

TEST(Exhaustion, TooLargeAnAllocationLeavesTheDeviceInUse) {
  const Device gpu = Device::open(gpu_uri());
  for (const MemoryKind kind : {MemoryKind::shared, MemoryKind::device}) {
    EXPECT_REFUSED(TensorBuffer::create(bytes_desc(std::size_t{1} << 44), gpu, kind), out_of_memory,
                   "17592186044416 bytes");
  }
  EXPECT_EQ(gpu.statistics().bytes_allocated, 0);
  EXPECT_EQ(seen_by_gpu(*holding_bytes(noise(64), gpu)), noise(64));
}

// ---- The process ----

class DoubleProcess : public testing::Test {
 protected:
  DoubleProcess() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

/// Fills a buffer twice, with no barrier between.
void race() {
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const Device gpu = Device::open("vulkan:0");
  const Buffer buffer = holding_bytes(noise(64), gpu);
  const VkDescriptorBufferInfo at = vulkan::native_buffer(*buffer);
  const tbuf_vulkan_device& native = vulkan::native_device(gpu);
  const auto fill = reinterpret_cast<PFN_vkCmdFillBuffer>(
      native.get_instance_proc_addr(native.instance, "vkCmdFillBuffer"));
  vulkan::record(Stream(gpu), [&](VkCommandBuffer commands) {
    for (const std::uint32_t value : {1, 2}) fill(commands, at.buffer, at.offset, at.range, value);
  });
}

// The layer fails to load in silence, so this is what shows that the other tests ran under it.
TEST_F(DoubleProcess, ADeliberateRaceEndsTheProcessUnderTheValidationLayer) {
  if (std::getenv("TBUF_TEST_VULKAN_VALIDATES") == nullptr) {
    GTEST_SKIP() << "the validation layer is not installed; that takes micromamba";
  }
  EXPECT_EXIT(race(), testing::KilledBySignal(SIGTRAP), "SYNC-HAZARD-WRITE-AFTER-WRITE");
}

Buffer buffer_of_a_static;
std::optional<Stream> stream_of_a_static;

TEST_F(DoubleProcess, StaticObjectsOutliveMainWithWorkQueued) {
  const auto leave_work = [] {
    stream_of_a_static.emplace(Device::open("vulkan:0"));
    buffer_of_a_static = TensorBuffer::create(bytes_desc(1 << 20), *stream_of_a_static);
    buffer_of_a_static->fill_bytes(1, stream_of_a_static);
    std::exit(0);
  };
  EXPECT_EXIT(leave_work(), testing::ExitedWithCode(0), "^$");
}

TEST_F(DoubleProcess, AForkedChildIsRefusedItsParentsDeviceAndCanLetGoOfIt) {
  Buffer buffer = holding_bytes(noise(64), Device::open("vulkan:0"));
  const pid_t child = fork();
  if (child == 0) {
    const bool refuses =
        is_refused([&] { buffer->fill_bytes(1); }, ErrorCode::unavailable, {"fork"});
    buffer.reset();
    _exit(refuses ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(seen_by_gpu(*buffer), noise(64));
}

}  // namespace
}  // namespace tbuf::vulkan_test
