// examples/opencl on PoCL, a real driver whose queues run on threads while the host goes on.
#include <gtest/gtest.h>

#include <map>
#include <vector>

#include "examples/opencl/opencl.h"
#include "tests/conformance/caught.h"
#include "tests/conformance/conforms.h"
#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

using Floats = std::vector<float>;

class OpenClExample : public testing::Test {
 protected:
  static TensorDesc floats(std::int64_t count) { return {"x", {count}, DType::float32}; }

  const Device device_ = Device::open("opencl");
};

TEST_F(OpenClExample, Conforms) {
  const Device peer = Device::open("opencl:1");  // Without it, the suite would check less.
  EXPECT_TRUE(
      conformance::conforms(device_, {"address", "data_phy", "host pointer", "dma-buf", "memfd"}));
}

TEST_F(OpenClExample, AKernelRunsOnViewsAndImportsInPlace) {
  const auto runner = Runner::create({{floats(3)}, {{Op("square"), {"x"}, {"y"}}}}, device_);
  const auto whole = holding<float>(floats(8), {1, 2, 3, 4, 5, 6, 7, 8}, device_);
  const MemoryHandle handle = whole->slice(0, 4, 8)->export_memory(MemoryHandle::Type::native);
  const auto imported = TensorBuffer::import_memory(floats(4), handle, device_);
  runner->wait(
      runner->execute_async({whole->slice(0, 1, 4).get()}, {imported->slice(0, 1, 4).get()}).first);
  EXPECT_EQ(values_of<float>(*whole), (Floats{1, 2, 3, 4, 5, 4, 9, 16}));
  EXPECT_EQ(runner->statistics().bytes_staged, 0U);
  EXPECT_REFUSED(runner->run({whole->slice(0, 3, 6).get()}, {imported->slice(0, 0, 3).get()}),
                 invalid_argument, "overlap");
}

TEST_F(OpenClExample, WhatItCannotHaveIsRefused) {
  const auto buffer = TensorBuffer::create(floats(4), device_);
  const MemoryHandle handle = buffer->export_memory(MemoryHandle::Type::native);
  EXPECT_REFUSED(TensorBuffer::import_memory(floats(5), handle, device_), out_of_range, "16 bytes");
  EXPECT_REFUSED(TensorBuffer::import_memory(floats(4), handle, Device::open("opencl:1")),
                 invalid_argument, "another context");
  EXPECT_REFUSED(TensorBuffer::create(floats(std::int64_t{1} << 40), device_), out_of_memory,
                 "'x'");
  EXPECT_REFUSED(Device::open("opencl:99"), unavailable, "no such device");
}

TEST_F(OpenClExample, AFailedCommandIsThrownThoughLaterOnesSucceed) {
  const auto buffer = holding<float>(floats(2), {1, 2}, device_, MemoryKind::device);
  const Stream stream(device_);
  cl_event doomed = opencl::create("making an event", clCreateUserEvent,
                                   reinterpret_cast<cl_context>(device_.native_handle()));
  const opencl::Owned<cl_event> owner(doomed, clReleaseEvent);
  auto* const queue = reinterpret_cast<cl_command_queue>(stream.native_handle());
  // PoCL 3.1 aborts if a command fails whose event nobody keeps.
  cl_event barrier = nullptr;
  ASSERT_EQ(clEnqueueBarrierWithWaitList(queue, 1, &doomed, &barrier), CL_SUCCESS);
  const opencl::Owned<cl_event> barriers_owner(barrier, clReleaseEvent);
  buffer->fill_bytes(0, stream);
  ASSERT_EQ(clSetUserEventStatus(doomed, CL_OUT_OF_RESOURCES), CL_SUCCESS);
  EXPECT_REFUSED(stream.synchronize(), device, "a queued command failed");
  buffer->fill_bytes(0, stream);
  stream.synchronize();
  EXPECT_EQ(values_of<float>(*buffer), (Floats{0, 0}));
}

/// Registers the example under another name, with one slot that `plant` replaces.
testing::AssertionResult is_caught(const char* name, const char* check,
                                   void (*plant)(tbuf_backend&)) {
  tbuf_backend table = Device::open("opencl").backend_table();
  table.name = name;
  plant(table);
  register_backend(table);
  return conformance::is_always_caught([name] { return Device::open(name); }, check);
}

const tbuf_backend& sound() {
  static const tbuf_backend& table = Device::open("opencl").backend_table();
  return table;
}

TEST_F(OpenClExample, TheSuiteCatchesStreamsThatIgnoreEvents) {
  EXPECT_TRUE(is_caught("deaf", "device: an event holds a stream back", [](tbuf_backend& table) {
    table.wait_event = [](void* device, void* stream, void* event, tbuf_error* error) {
      return stream != nullptr ? TBUF_OK : sound().wait_event(device, stream, event, error);
    };
  }));
}

TEST_F(OpenClExample, TheSuiteCatchesAWaitThatTakesEveryEventForItsOwnDevices) {
  static std::map<void*, void*> device_of_event;
  EXPECT_TRUE(
      is_caught("vain", "device: an event holds another device back", [](tbuf_backend& table) {
        table.record_event = [](void* device, void* stream, void** event, tbuf_error* error) {
          const tbuf_status status = sound().record_event(device, stream, event, error);
          device_of_event[*event] = device;
          return status;
        };
        table.wait_event = [](void* device, void* stream, void* event, tbuf_error* error) {
          const bool is_foreign = stream != nullptr && device_of_event[event] != device;
          return is_foreign ? TBUF_OK : sound().wait_event(device, stream, event, error);
        };
      }));
}

TEST_F(OpenClExample, TheSuiteCatchesAWriteThatReadsItsSourceWhenQueued) {
  static std::vector<std::vector<char>> snapshots;
  EXPECT_TRUE(is_caught("hasty", "device: transfers wait their turn", [](tbuf_backend& table) {
    table.write = [](void* device, auto to, const void* from, void* stream, tbuf_error* error) {
      const auto* const bytes = static_cast<const char*>(from);
      return sound().write(device, to, snapshots.emplace_back(bytes, bytes + to->size).data(),
                           stream, error);
    };
  }));
}

}  // namespace
}  // namespace tbuf
