// An application's device, queue and buffers, and memory that is shared with others.
#include <unistd.h>

#include <cstring>
#include <future>

#include "tests/backends/vulkan/application.h"
#include "tests/backends/vulkan/fixture.h"
#include "tests/conformance/conforms.h"
#include "tests/support/values.h"

namespace tbuf::vulkan_test {
namespace {

using Type = MemoryHandle::Type;

class Adopted : public testing::Test {
 protected:
  static constexpr std::size_t size = 4096;

  Buffer wrap(const Application::MappedBuffer& theirs, VkDeviceSize offset = 0,
              TensorBuffer::Release release = {}) const {
    return vulkan::wrap(bytes_desc(size - offset), theirs.buffer, theirs.info, gpu_, offset,
                        std::move(release));
  }

  Application application_{Device::open(gpu_uri()).ordinal()};
  VkDevice device_ = application_.foreign().device;
  const Device gpu_ = vulkan::adopt_device(application_.foreign());
  const Stream stream_{gpu_};
};

// It lacks every optional feature, so the host converts, and no pointer is imported.
TEST_F(Adopted, DeviceConforms) {
  EXPECT_TRUE(conformance::conforms(gpu_, {"dma-buf", "memfd", "opaque", "hold", "host pointer"}));
}

TEST_F(Adopted, DeviceIsOneDeviceUnderAUriOfItsOwn) {
  EXPECT_EQ(vulkan::native_device(gpu_).device, device_);
  EXPECT_EQ(vulkan::native_device(gpu_).features, 0);
  EXPECT_EQ(vulkan::adopt_device(application_.foreign()), gpu_);
  EXPECT_EQ(Device::open(gpu_.uri()), gpu_);
  EXPECT_NE(Device::open(gpu_uri()), gpu_);
}

TEST_F(Adopted, DeviceIsRefusedWithWhatItLacks) {
  const auto adopt_with = [&](auto change) {
    vulkan::ForeignDevice changed = application_.foreign();
    change(changed);
    vulkan::adopt_device(changed);
  };
  EXPECT_REFUSED(adopt_with([](auto& it) { it.queue = nullptr; }), invalid_argument, "its queue");
  EXPECT_REFUSED(adopt_with([](auto& it) { it.queue_family = 99; }), invalid_argument, "COMPUTE");
  EXPECT_REFUSED(adopt_with([](auto& it) { it.create_info = nullptr; }), invalid_argument,
                 "create_info");
  EXPECT_REFUSED(adopt_with([](auto& it) { it.queue_mutex = nullptr; }), invalid_argument,
                 "adopted already");
  EXPECT_REFUSED(Device::adopt("vulkan", 0), invalid_argument, "tbuf_vulkan_device");
  application_.features.timelineSemaphore = VK_FALSE;
  EXPECT_REFUSED(adopt_with([](auto&) {}), invalid_argument, "without timelineSemaphore");
  EXPECT_REFUSED(Stream::adopt(gpu_, 8), invalid_argument, "adopt_device");
  EXPECT_REFUSED(vulkan::native_device(Device::open("cpu")), invalid_argument, "not cpu");
}

TEST_F(Adopted, BufferIsUsedInPlaceWithAnAddressOrWithout) {
  for (const VkBufferUsageFlags usage : {vulkan::buffer_usage, vulkan::transfer_usage}) {
    const auto theirs = application_.make_buffer(size, usage);
    std::memset(theirs.bytes, 7, size);
    int releases = 0;
    Buffer wrapped = wrap(theirs, 100, [&] { ++releases; });
    const Bytes input = noise(size - 100);
    wrapped->copy_from_host(0, input.data(), input.size(), 0, stream_);
    // A second wrapping is known to be the same bytes.
    Bytes expected = input;
    expected.insert(expected.begin(), 100, 7);
    EXPECT_EQ(values_of<std::uint8_t>(*wrap(theirs)), expected);
    EXPECT_EQ(Bytes(theirs.bytes, theirs.bytes + size), expected);
    EXPECT_EQ(vulkan::native_buffer(*wrapped).buffer, theirs.buffer);
    if (usage == vulkan::buffer_usage) {
      EXPECT_EQ(wrapped->data_phy().first, application_.api().address_of(theirs.buffer) + 100);
    } else {
      EXPECT_THROW(wrapped->data_phy(), Error);
    }
    wrapped.reset();
    EXPECT_EQ(releases, 1);
  }
}

TEST_F(Adopted, BufferIsRefusedWithWhatItLacks) {
  const auto theirs = application_.make_buffer(size, VK_BUFFER_USAGE_STORAGE_BUFFER_BIT);
  EXPECT_REFUSED(wrap(theirs), invalid_argument, "TRANSFER_SRC");
  EXPECT_REFUSED(wrap(application_.make_buffer(size - 1, vulkan::buffer_usage)), out_of_range,
                 "the VkBuffer has 4095");
  const Buffer other = holding_bytes(noise(size), Device::open(gpu_uri()));
  EXPECT_REFUSED(
      TensorBuffer::import_memory(bytes_desc(size), other->export_memory(Type::native), gpu_),
      invalid_argument, "another VkDevice");
  EXPECT_REFUSED(TensorBuffer::wrap_device(bytes_desc(size), 4096, gpu_), invalid_argument,
                 "in no buffer");
}

TEST_F(Adopted, CommandsRunInTheStreamsOrder) {
  const Buffer whole = TensorBuffer::create(bytes_desc(size), gpu_, MemoryKind::device);
  const VkDescriptorBufferInfo part = vulkan::native_buffer(*whole->slice(1, 16, 48));
  whole->fill_bytes(1, stream_);
  vulkan::record(stream_, [&](VkCommandBuffer commands) {
    vkCmdFillBuffer(commands, part.buffer, part.offset, part.range, 0x02020202);
  });
  whole->slice(1, 40, 48)->fill_bytes(3, stream_);
  Bytes expected(size, 1);
  std::fill_n(&expected[16], 24, 2);
  std::fill_n(&expected[40], 8, 3);
  EXPECT_EQ(seen_by_gpu(*whole), expected);
  EXPECT_THROW(vulkan::record(stream_, [](VkCommandBuffer) { throw std::range_error("mine"); }),
               std::range_error);
}

TEST_F(Adopted, StreamWaitsForAndSignalsTheApplicationsSemaphore) {
  const VkSemaphoreTypeCreateInfo type{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                       .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  vulkan::Owned<VkSemaphore, &vulkan::Api::vkDestroySemaphore> semaphore(application_.api());
  semaphore.create(vkCreateSemaphore,
                   VkSemaphoreCreateInfo{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type}, "");
  const auto submit = [&](const std::uint64_t& value, std::uint32_t waits) {
    const VkTimelineSemaphoreSubmitInfo values{VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                               nullptr,
                                               waits,
                                               &value,
                                               1 - waits,
                                               &value};
    const VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    vulkan::submit(stream_, {VK_STRUCTURE_TYPE_SUBMIT_INFO, &values, waits, &semaphore.get(),
                             &stages, 0, nullptr, 1 - waits, &semaphore.get()});
  };
  const auto source = application_.make_buffer(size, vulkan::buffer_usage);
  const auto target = application_.make_buffer(size, vulkan::buffer_usage);
  const Buffer from = wrap(source);
  const Buffer to = wrap(target);
  submit(1, 1);
  TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, stream_);
  const std::uint64_t done = 2;
  submit(done, 0);
  EXPECT_FALSE(stream_.record().wait_for(std::chrono::milliseconds(5)));

  const Bytes late = noise(size);
  std::ranges::copy(late, source.bytes);
  const VkSemaphoreSignalInfo go{VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, nullptr, semaphore.get(),
                                 1};
  vkSignalSemaphore(device_, &go);
  const VkSemaphoreWaitInfo wait{
      VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &semaphore.get(), &done};
  vkWaitSemaphores(device_, &wait, UINT64_MAX);
  EXPECT_EQ(Bytes(target.bytes, target.bytes + size), late);
  stream_.synchronize();
}

TEST_F(Adopted, QueueIsLeftAloneWhileTheApplicationHoldsItsMutex) {
  const Buffer buffer = TensorBuffer::create(bytes_desc(size), gpu_, MemoryKind::device);
  std::unique_lock held(*application_.foreign().queue_mutex);
  const auto filled = std::async(std::launch::async, [&] { buffer->fill_bytes(5); });
  EXPECT_EQ(filled.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  held.unlock();
  filled.wait();
  EXPECT_EQ(seen_by_gpu(*buffer), Bytes(size, 5));
}

TEST_F(Adopted, WorkCrossesToAnotherVkDevice) {
  const Device other = Device::open(gpu_uri());
  const Stream others(other);
  const Buffer here = TensorBuffer::create(bytes_desc(size), gpu_, MemoryKind::device);
  const Buffer there = TensorBuffer::create(bytes_desc(size), other, MemoryKind::device);
  here->fill_bytes(9, stream_);
  others.wait(stream_.record());
  TensorBuffer::copy_tensor_buffer(here.get(), there.get(), {}, others);
  others.synchronize();
  EXPECT_EQ(seen_by_gpu(*there), Bytes(size, 9));
}

TEST(Sharing, HostMemoryIsImportedAtAnyAddress) {
  const Device gpu = Device::open(gpu_uri());
  if ((vulkan::native_device(gpu).features & TBUF_VULKAN_HOST_MEMORY) == 0) {
    GTEST_SKIP() << "the driver lacks VK_EXT_external_memory_host";
  }
  Bytes host(20'000, 1);
  const Buffer imported = TensorBuffer::import_memory(
      bytes_desc(9000), {Type::host_pointer, reinterpret_cast<std::uintptr_t>(&host[5001])}, gpu);
  const Buffer copy = TensorBuffer::create(bytes_desc(host.size()), gpu, MemoryKind::device);
  const Stream stream(gpu);
  // Each step finds what the one before wrote, by the import or by a plain pointer.
  imported->fill_bytes(2, stream);
  copy->copy_from_host(0, host.data(), host.size(), 0, stream);
  copy->copy_to_host(0, &host[5001], 10, 0, stream);
  TensorBuffer::copy_tensor_buffer(imported->slice(1, 0, 10).get(),
                                   copy->slice(1, 6000, 6010).get(), {}, stream);
  Bytes expected(host.size(), 1);
  std::fill_n(&expected[5001], 9000, 2);
  std::fill_n(&expected[6000], 10, 1);
  stream.synchronize();
  EXPECT_EQ(seen_by_gpu(*copy), expected);
}

TEST(Sharing, OnlyMemoryThatWasMadeForItHasADescriptor) {
  const Device gpu = Device::open(gpu_uri());
  EXPECT_REFUSED(holding_bytes(noise(8), gpu)->export_memory(Type::opaque_fd), unsupported,
                 "export=1");
  EXPECT_REFUSED(TensorBuffer::import_memory(bytes_desc(8), {Type::opaque_fd, 9999}, gpu),
                 invalid_argument, "9999");
}

TEST(Sharing, AnOpaqueDescriptorOutlivesItsDevice) {
  const Bytes bytes = noise(10'000);
  const MemoryHandle handle =
      holding_bytes(bytes, Device::open(gpu_uri("?export=1")))->export_memory(Type::opaque_fd);
  const Buffer imported =
      TensorBuffer::import_memory(bytes_desc(bytes.size()), handle, Device::open(gpu_uri()));
  EXPECT_EQ(close(static_cast<int>(handle.value)), 0);
  EXPECT_EQ(seen_by_gpu(*imported), bytes);
}

}  // namespace
}  // namespace tbuf::vulkan_test
