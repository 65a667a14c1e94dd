// A backend for any OpenCL 1.2 device. Its memory has a handle and no address, and its streams are
// the driver's queues.
//
//   bazel build //examples/opencl:all //tools/tbuf
//   TBUF_PLUGIN_PATH=bazel-bin/examples/opencl bazel-bin/tools/tbuf/tbuf check opencl
#include <tbuf/abi/backend_adapter.h>

#include <mutex>
#include <utility>
#include <vector>

#include "examples/opencl/opencl.h"

namespace opencl {
namespace {

using tbuf::ErrorCode;
using tbuf::plugin::fail;

constexpr std::align_val_t host_alignment{256};

/// The devices of all platforms. A platform that has none answers with an error.
std::vector<cl_device_id> find_devices() {
  cl_uint count = 0;
  clGetPlatformIDs(0, nullptr, &count);
  if (count == 0) fail(ErrorCode::unavailable, "no OpenCL driver is installed");
  std::vector<cl_platform_id> platforms(count);
  check(clGetPlatformIDs(count, platforms.data(), nullptr), "listing the platforms");
  std::vector<cl_device_id> all;
  for (cl_platform_id platform : platforms) {
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    all.resize(all.size() + count);
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, &all[all.size() - count], nullptr),
          "listing the devices");
  }
  return all;
}

std::string name_of(cl_device_id device) {
  return property<std::array<char, 1024>>(clGetDeviceInfo, device, CL_DEVICE_NAME).data();
}

/// An event of tensorbuf's: the commands since the last one, and then a marker. In OpenCL a marker
/// may succeed behind a command that failed, so each command is asked for its own outcome.
using Commands = std::vector<Owned<cl_event>>;

struct Queue {
  Owned<cl_command_queue> handle;
  std::recursive_mutex mutex{};
  Commands unrecorded{};
};

class OpenCl {
 public:
  static constexpr const char* name = "opencl";

  static void list_devices(const tbuf::plugin::DeviceList& list) {
    int ordinal = 0;
    for (cl_device_id device : find_devices()) list.add(std::to_string(ordinal++), name_of(device));
  }

  OpenCl(const tbuf::plugin::Uri& uri, tbuf_device_info& info) {
    const std::vector<cl_device_id> all = find_devices();
    info.ordinal = uri.ordinal();
    if (info.ordinal >= all.size()) fail(ErrorCode::unavailable, "OpenCL has no such device");
    device_ = all[info.ordinal];
    context_ = {create("making a context", clCreateContext, nullptr, 1, &device_, nullptr, nullptr),
                clReleaseContext};
    blocking_queue_ = make_queue();
    info.selector = (selector_ = std::to_string(info.ordinal)).c_str();
    info.description = (description_ = name_of(device_)).c_str();
    info.address_space = TBUF_SPACE_NONE;
    info.native = reinterpret_cast<std::uintptr_t>(context_.get());
  }

  // ---- Memory ----

  void allocate(const tbuf_allocation& request, tbuf_memory& memory) const {
    memory.kind = request.kind;
    if (request.kind != TBUF_MEMORY_HOST) {
      memory.native = reinterpret_cast<std::uintptr_t>(create(
          "allocating", clCreateBuffer, context_.get(), CL_MEM_READ_WRITE, request.size, nullptr));
    }
    if (request.kind == TBUF_MEMORY_DEVICE) return;
    // A map's pointer may change from one map to the next, so shared memory has a mirror.
    if (request.kind == TBUF_MEMORY_SHARED) memory.flags = TBUF_MEMORY_MIRRORED;
    memory.host = operator new(request.size, host_alignment, std::nothrow);
    if (memory.host != nullptr) return;
    release(memory, nullptr);
    throw std::bad_alloc();
  }

  // The driver keeps a buffer until the commands that use it have ended.
  void release(const tbuf_memory& memory, void* /*stream*/) const {
    operator delete(memory.host, host_alignment);
    if (memory.native != 0) clReleaseMemObject(buffer_of(memory));
  }

  // The core takes the handle as the identity, so it orders the work on two imports of one buffer.
  void import_memory(const tbuf_handle& handle, tbuf_memory& memory) const {
    if (handle.type != TBUF_HANDLE_NATIVE) fail(ErrorCode::unsupported, "it takes only a cl_mem");
    auto* const buffer = reinterpret_cast<cl_mem>(handle.value);
    if (property<cl_context>(clGetMemObjectInfo, buffer, CL_MEM_CONTEXT) != context_.get()) {
      fail(ErrorCode::invalid_argument, "the cl_mem belongs to another context");
    }
    const auto size = property<std::size_t>(clGetMemObjectInfo, buffer, CL_MEM_SIZE);
    if (handle.offset > size || memory.size > size - handle.offset) {
      fail(ErrorCode::out_of_range, "the cl_mem has only ", size, " bytes");
    }
    check(clRetainMemObject(buffer), "keeping the cl_mem");
    memory.kind = TBUF_MEMORY_DEVICE;
    memory.native = handle.value;
    memory.native_offset = handle.offset;
  }

  void export_memory(const tbuf_memory& memory, tbuf_handle& handle) const {
    if (handle.type != TBUF_HANDLE_NATIVE) fail(ErrorCode::unsupported, "it gives only a cl_mem");
    handle.value = memory.native;
    handle.offset = memory.native_offset;
  }

  // ---- Transfers ----

  void sync(const tbuf_span& span, tbuf_direction direction, void* stream) {
    std::byte* const host = static_cast<std::byte*>(span.memory->host) + span.offset;
    direction == TBUF_TO_DEVICE ? write(span, host, stream) : read(span, host, stream);
  }

  void read(const tbuf_span& from, void* to, void* stream) {
    enqueue(stream, clEnqueueReadBuffer, buffer_of(*from.memory), CL_FALSE, offset_of(from),
            from.size, to);
  }

  void write(const tbuf_span& to, const void* from, void* stream) {
    enqueue(stream, clEnqueueWriteBuffer, buffer_of(*to.memory), CL_FALSE, offset_of(to), to.size,
            from);
  }

  bool copy(const tbuf_span& to, const tbuf_span& from, void* stream) {
    if (to.memory->device != this || from.memory->device != this) return false;
    enqueue(stream, clEnqueueCopyBuffer, buffer_of(*from.memory), buffer_of(*to.memory),
            offset_of(from), offset_of(to), to.size);
    return true;
  }

  void fill(const tbuf_span& to, std::uint8_t value, void* stream) {
    enqueue(stream, clEnqueueFillBuffer, buffer_of(*to.memory), &value, 1, offset_of(to), to.size);
  }

  // ---- Streams and events ----

  void* open_stream(const std::uint64_t* adopted, std::uint64_t& native) const {
    if (adopted != nullptr) fail(ErrorCode::unsupported, "it adopts no queue");
    auto* const queue = new Queue{make_queue()};
    native = reinterpret_cast<std::uintptr_t>(queue->handle.get());
    return queue;
  }

  void close_stream(void* stream) const { delete static_cast<Queue*>(stream); }

  void synchronize_stream(void* stream) { await(record(stream)); }

  void* record_event(void* stream) { return new Commands(record(stream)); }

  void wait_event(void* stream, void* event) {
    const Commands& commands = *static_cast<Commands*>(event);
    cl_event marker = commands.back().get();
    // A queue cannot wait for an event of another context, so the caller does.
    if (stream == nullptr ||
        property<cl_context>(clGetEventInfo, marker, CL_EVENT_CONTEXT) != context_.get()) {
      return await(commands);
    }
    enqueue_wait(stream, marker);
  }

  bool query_event(void* event) const {
    return std::ranges::all_of(*static_cast<Commands*>(event), is_complete);
  }

  void release_event(void* event) const { delete static_cast<Commands*>(event); }

  void* hold_stream(void* stream) {
    Owned<cl_event> hold(create("making a hold", clCreateUserEvent, context_.get()),
                         [](cl_event event) {
                           clSetUserEventStatus(event, CL_COMPLETE);
                           clReleaseEvent(event);
                         });
    enqueue_wait(stream, hold.get());
    return new Owned<cl_event>(std::move(hold));
  }

  void release_hold(void* hold) const { delete static_cast<Owned<cl_event>*>(hold); }

 private:
  static cl_mem buffer_of(const tbuf_memory& memory) {
    return reinterpret_cast<cl_mem>(memory.native);
  }
  static std::size_t offset_of(const tbuf_span& span) {
    return span.memory->native_offset + span.offset;
  }
  static cl_command_queue handle_of(void* stream) {
    return static_cast<Queue*>(stream)->handle.get();
  }

  /// Throws if the command has failed.
  static bool is_complete(const Owned<cl_event>& command) {
    const auto status =
        property<cl_int>(clGetEventInfo, command.get(), CL_EVENT_COMMAND_EXECUTION_STATUS);
    check(status, "a queued command");
    return status == CL_COMPLETE;
  }

  /// Lets all the commands end before it throws, since their memory is released next.
  static void await(const Commands& commands) {
    for (const Owned<cl_event>& command : commands) {
      cl_event event = command.get();
      clWaitForEvents(1, &event);
    }
    if (!std::ranges::all_of(commands, is_complete)) fail(ErrorCode::device, "a wait failed");
  }

  Owned<cl_command_queue> make_queue() const {
    return {create("making a queue", clCreateCommandQueue, context_.get(), device_, 0),
            clReleaseCommandQueue};
  }

  /// Calls one of the `clEnqueue` functions. With no stream, it waits for the command.
  template <class Function, class... Args>
  void enqueue(void* stream, Function function, Args... args) {
    cl_command_queue queue = stream != nullptr ? handle_of(stream) : blocking_queue_.get();
    cl_event event = nullptr;
    check(function(queue, args..., 0, nullptr, &event), "queueing a command");
    Owned<cl_event> command(event, clReleaseEvent);
    if (stream == nullptr) return await({command});
    const std::scoped_lock lock(static_cast<Queue*>(stream)->mutex);
    static_cast<Queue*>(stream)->unrecorded.push_back(std::move(command));
  }

  void enqueue_wait(void* stream, cl_event awaited) {
    enqueue(stream, [&](cl_command_queue queue, int, std::nullptr_t, cl_event* event) {
      return clEnqueueBarrierWithWaitList(queue, 1, &awaited, event);
    });
  }

  Commands record(void* stream) {
    Queue& queue = *static_cast<Queue*>(stream);
    const std::scoped_lock lock(queue.mutex);
    enqueue(stream, clEnqueueMarkerWithWaitList);
    // An event must complete with nobody waiting for it, and a driver may sit on unflushed work.
    check(clFlush(queue.handle.get()), "submitting");
    return std::exchange(queue.unrecorded, {});
  }

  cl_device_id device_;
  Owned<cl_context> context_;
  Owned<cl_command_queue> blocking_queue_;
  std::string selector_;
  std::string description_;
};

}  // namespace
}  // namespace opencl

TBUF_EXPORT_BACKEND(opencl::OpenCl)
