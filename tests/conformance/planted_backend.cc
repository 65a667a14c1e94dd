#include "tests/conformance/planted_backend.h"

#include <unistd.h>

#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "backends/sim/mapping.h"
#include "tbuf/abi/backend_adapter.h"

namespace tbuf::conformance {
namespace {

constexpr std::uint64_t capacity = 12 << 20;
constexpr std::uint64_t base_address = 0x4000'0000;
// Flaws reach outside their bytes, but never outside this.
constexpr std::uint64_t slack = 4096;

// Work runs only when something waits for it, so a missing wait always shows.
struct Queue {
  std::deque<std::function<void()>> pending;
  std::uint64_t finished = 0;

  std::uint64_t end() const { return finished + pending.size(); }

  void run_to(std::uint64_t position) {
    while (finished < position) {
      const std::function<void()> work = std::move(pending.front());
      pending.pop_front();
      ++finished;
      work();
    }
  }
};

using QueueHandle = std::shared_ptr<Queue>;

struct Point {
  QueueHandle queue;
  std::uint64_t position;
};

class Planted {
 public:
  static constexpr const char* name = "planted";
  static void list_devices(const plugin::DeviceList& list) { list.add("", "Flawed on request"); }

  Planted(const plugin::Uri& uri, tbuf_device_info& info) : flaw_(uri.selector()) {
    info.selector = flaw_.c_str();
    info.address_space = TBUF_SPACE_PRIVATE;
    info.sync_granularity = 1;
  }

  void allocate(const tbuf_allocation& request, tbuf_memory& memory) {
    const std::lock_guard hold(mutex_);
    const std::uint64_t room = has("overlapping_memory") ? request.size / 2 + 1 : request.size;
    std::uint64_t place = 256;
    for (const auto& [begin, end] : taken_) {
      if (place + room <= begin) break;
      place = (end + 255) / 256 * 256;
    }
    if (place + request.size > capacity) plugin::fail(ErrorCode::out_of_memory, "it is full");
    taken_[place] = place + room;
    memory.kind = request.kind == TBUF_MEMORY_DEVICE ? TBUF_MEMORY_DEVICE : TBUF_MEMORY_SHARED;
    memory.state = device_.data() + place;
    memory.address = base_address + place;
    if (has("wrong_address")) memory.address += 256;
    if (has("constant_address")) memory.address = base_address;
    if (memory.kind == TBUF_MEMORY_DEVICE) return;
    memory.flags = TBUF_MEMORY_MIRRORED;
    memory.host = host_.data() + place + (has("misaligned") ? 16 : 0);
    if (has("dirty_allocation")) dirty_.insert(memory.state);
  }

  void import_memory(const tbuf_handle& handle, tbuf_memory& memory) {
    if (handle.type == TBUF_HANDLE_HOST_POINTER) {
      allocate({.size = memory.size, .kind = TBUF_MEMORY_SHARED}, memory);
      if (!has("import_copies")) memory.host = reinterpret_cast<void*>(handle.value);
    } else if (handle.type == TBUF_HANDLE_DEVICE_ADDRESS) {
      memory.kind = TBUF_MEMORY_DEVICE;
      memory.address = handle.value;
    } else {
      memory.kind = TBUF_MEMORY_DEVICE;
      memory.address = handle.value + (has("import_ignores_offset") ? 0 : handle.offset);
    }
  }

  void export_memory(const tbuf_memory& memory, tbuf_handle& handle) {
    if (handle.type != TBUF_HANDLE_NATIVE) plugin::fail(ErrorCode::unsupported, "it has no files");
    handle.value = memory.address;
    handle.offset = 0;
  }

  void release(const tbuf_memory& memory, void* stream) {
    if (memory.state == nullptr || has("leak")) return;
    if (stream != nullptr) synchronize_stream(stream);
    const std::lock_guard hold(mutex_);
    taken_.erase(static_cast<std::uint8_t*>(memory.state) - device_.data());
  }

  void sync(tbuf_span span, tbuf_direction direction, void* stream) {
    if (has(direction == TBUF_TO_DEVICE ? "no_flush" : "no_fetch")) return;
    if (has("sync_ignores_offset") || has("sync_is_whole")) span.offset = 0;
    if (has("sync_is_whole")) span.size = span.memory->size;
    if (has("sync_drops_last_line")) span.size = span.size / 64 * 64;
    std::uint8_t* const host = static_cast<std::uint8_t*>(span.memory->host) + span.offset;
    submit(stream, [=, this, device = at(span), key = span.memory->state] {
      const bool evicts = dirty_.erase(key) != 0;
      direction == TBUF_TO_DEVICE || evicts ? std::memcpy(device, host, span.size)
                                            : std::memcpy(host, device, span.size);
    });
  }

  void read(const tbuf_span& from, void* to, void* stream) {
    const std::uint8_t* const source = at(from, "read_ignores_offset");
    submit(stream, [=, size = from.size] { std::memcpy(to, source, size); });
  }

  void write(const tbuf_span& to, const void* from, void* stream) {
    const std::uint64_t overrun = has("write_overruns") ? -to.size % 4 : 0;
    submit(stream, [=, target = at(to, "write_ignores_offset"), size = to.size] {
      std::memcpy(target, from, size);
      std::memset(target + size, 0, overrun);
    });
  }

  void copy(const tbuf_span& to, const tbuf_span& from, void* stream) {
    submit(has("copy_jumps_queue") ? nullptr : stream,
           [target = at(to), source = at(from, "copy_ignores_offset"), size = to.size] {
             std::memmove(target, source, size);
           });
  }

  void fill(const tbuf_span& to, std::uint8_t value, void* stream) {
    const std::uint64_t size = has("fill_takes_whole_words") ? to.size / 4 * 4 : to.size;
    submit(stream, [=, target = at(to)] { std::memset(target, value, size); });
  }

  // These two decline unless they have a flaw, so the core's way round them is checked too.
  bool sync_region(tbuf_span span, tbuf_direction direction, void* stream) {
    if (has("region_sync_is_one_row")) span.size = span.region->run_size;
    if (!has("region_sync_is_one_row") && !has("region_sync_covers_gaps")) return false;
    sync(span, direction, stream);
    return true;
  }

  bool write_region(tbuf_span to, const void* from, const std::uint64_t* /*host_strides*/,
                    void* stream) {
    if (!has("region_write_ignores_host_pitch")) return false;
    const auto* next = static_cast<const std::uint8_t*>(from);
    tbuf_span run{.memory = to.memory, .size = to.region->run_size};
    plugin::for_each_run(to, [&](std::uint64_t offset) {
      run.offset = offset;
      write(run, std::exchange(next, next + run.size), stream);
    });
    return true;
  }

  bool convert(const tbuf_conversion& /*step*/, const tbuf_span& /*to*/, const tbuf_span& /*from*/,
               void* /*stream*/) {
    return has("convert_does_nothing");
  }

  void* open_stream(const std::uint64_t* /*adopted*/, std::uint64_t& /*native*/) {
    return new QueueHandle(std::make_shared<Queue>());
  }

  void close_stream(void* stream) { delete static_cast<QueueHandle*>(stream); }

  void synchronize_stream(void* stream) {
    const std::lock_guard hold(mutex_);
    queue_of(stream)->run_to(queue_of(stream)->end());
  }

  void* record_event(void* stream) {
    const std::lock_guard hold(mutex_);
    return new Point{queue_of(stream), queue_of(stream)->end()};
  }

  void wait_event(void* stream, void* event) {
    while (has("waits_hang")) pause();
    if (stream != nullptr && has("streams_ignore_events")) return;
    submit(stream, [point = *static_cast<Point*>(event)] { point.queue->run_to(point.position); });
  }

  bool query_event(void* event) {
    const std::lock_guard hold(mutex_);
    const Point& point = *static_cast<Point*>(event);
    // An event completes for a caller who polls, and not for one who only glances.
    if (++queries_ % 16 == 0) point.queue->run_to(point.position);
    return point.queue->finished >= point.position;
  }

  void release_event(void* event) { delete static_cast<Point*>(event); }

 private:
  bool has(std::string_view flaw) const { return flaw_ == flaw; }

  static const QueueHandle& queue_of(void* stream) { return *static_cast<QueueHandle*>(stream); }

  std::uint8_t* at(const tbuf_span& span, std::string_view flaw_that_ignores_offset = "-") {
    const tbuf_memory& memory = *span.memory;
    auto* const start = memory.state != nullptr ? static_cast<std::uint8_t*>(memory.state)
                                                : device_.data() + (memory.address - base_address);
    return has(flaw_that_ignores_offset) || has("all_ignore_offset") ? start : start + span.offset;
  }

  void submit(void* stream, std::function<void()> work) {
    const std::lock_guard hold(mutex_);
    stream == nullptr ? work() : queue_of(stream)->pending.push_back(std::move(work));
  }

  std::string flaw_;
  std::mutex mutex_;
  sim::Mapping device_{capacity + slack};
  sim::Mapping host_{capacity + slack};
  std::map<std::uint64_t, std::uint64_t> taken_;
  std::set<const void*> dirty_;
  std::uint64_t queries_ = 0;
};

}  // namespace

const tbuf_backend& planted_backend() { return plugin::backend_table<Planted>(); }

}  // namespace tbuf::conformance
