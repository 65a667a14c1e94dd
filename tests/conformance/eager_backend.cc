#include "tests/conformance/eager_backend.h"

#include <tbuf/abi/backend_adapter.h>

#include <cstring>
#include <map>

#include "backends/sim/mapping.h"
#include "tests/conformance/engine.h"

namespace tbuf::conformance {
namespace {

struct EagerStream {
  Engine& engine;
  Engine::QueueRef queue;
};

class Eager {
 public:
  static constexpr const char* name = "eager";
  static constexpr std::array options{"flaw", "handles", "declines_holds"};

  static void list_devices(const plugin::DeviceList& list) {
    for (const char* selector : {"0", "1"}) list.add(selector, "Flawed on request");
  }

  Eager(const plugin::Uri& uri, tbuf_device_info& info)
      : flaw_(uri.text("flaw").value_or("")),
        has_handles_(uri.flag("handles")),
        declines_holds_(uri.flag("declines_holds")) {
    info.ordinal = uri.ordinal();
    info.selector = info.ordinal == 0 ? "0" : "1";
    info.address_space = has_handles_ ? TBUF_SPACE_NONE : TBUF_SPACE_PRIVATE;
  }

  void allocate(const tbuf_allocation& request, tbuf_memory& memory) {
    const std::scoped_lock lock(mutex_);
    std::uint64_t place = 0;
    for (const auto& [begin, end] : taken_) {
      if (place + request.size <= begin) break;
      place = (end + 255) / 256 * 256;
    }
    if (place + request.size > capacity) plugin::fail(ErrorCode::out_of_memory, "it is full");
    taken_[place] = place + request.size;
    memory.kind = request.kind;
    memory.state = arena_.data() + place;
    if (request.kind != TBUF_MEMORY_DEVICE) memory.host = memory.state;
    if (request.kind != TBUF_MEMORY_HOST) locate(memory, memory.state, 0);
  }

  void import_memory(const tbuf_handle& handle, tbuf_memory& memory) {
    if (handle.type != (has_handles_ ? TBUF_HANDLE_NATIVE : TBUF_HANDLE_DEVICE_ADDRESS)) {
      plugin::fail(ErrorCode::unsupported, "it takes no such handle");
    }
    memory.kind = TBUF_MEMORY_DEVICE;
    locate(memory, reinterpret_cast<void*>(handle.value), handle.offset);
    if (has("imports_lose_identity")) memory.identity = {0, ++imports_};
  }

  void export_memory(const tbuf_memory& memory, tbuf_handle& handle) const {
    if (handle.type != TBUF_HANDLE_NATIVE) plugin::fail(ErrorCode::unsupported, "it has no files");
    handle.value = memory.native;
    handle.offset = memory.native_offset;
  }

  void release(const tbuf_memory& memory, void* stream) {
    if (memory.state == nullptr) return;
    const auto place = static_cast<std::uint8_t*>(memory.state) - arena_.data();
    submit(stream, "release_ignores_stream", [this, place] {
      const std::scoped_lock lock(mutex_);
      taken_.erase(place);
    });
  }

  void sync(const tbuf_span& /*span*/, tbuf_direction /*direction*/, void* /*stream*/) {}

  void read(const tbuf_span& from, void* to, void* stream) {
    read_region(from, to, nullptr, stream);
  }
  void write(const tbuf_span& to, const void* from, void* stream) {
    write_region(to, from, nullptr, stream);
  }
  void copy(const tbuf_span& to, const tbuf_span& from, void* stream) {
    copy_region(to, from, stream);
  }

  void fill(const tbuf_span& to, std::uint8_t value, void* stream) {
    submit(stream, "fill_jumps_queue",
           [target = at(to), value, size = to.size] { std::memset(target, value, size); });
  }

  void read_region(const tbuf_span& from, void* to, const std::uint64_t* strides, void* stream) {
    submit(stream, from.region ? "region_read_jumps_queue" : "read_jumps_queue",
           [runs = runs_of(from, strides), source = at(from), to] {
             for (const Run& run : runs) {
               std::memcpy(static_cast<std::uint8_t*>(to) + run.other, source + run.own, run.size);
             }
           });
  }

  void write_region(const tbuf_span& to, const void* from, const std::uint64_t* strides,
                    void* stream) {
    const std::vector<Run> runs = runs_of(to, strides);
    const auto* const source = static_cast<const std::uint8_t*>(from);
    std::vector<std::uint8_t> early;
    if (has(to.region ? "region_write_reads_early" : "write_reads_early")) {
      early.assign(source, source + runs.back().other + runs.back().size);
    }
    submit(stream, "", [runs, source, early, target = at(to)] {
      for (const Run& run : runs) {
        std::memcpy(target + run.own, (early.empty() ? source : early.data()) + run.other,
                    run.size);
      }
    });
  }

  void copy_region(const tbuf_span& to, const tbuf_span& from, void* stream) {
    const bool mixes_up = to.region && has("region_copy_ignores_source_pitch");
    const tbuf_region* const pitches = mixes_up ? to.region : from.region;
    const std::uint8_t* source = at(from);
    if (from.memory->device != this && has("copy_assumes_own_device")) source = arena_.data();
    submit(stream, to.region ? "region_copy_jumps_queue" : "copy_jumps_queue",
           [runs = runs_of(to, pitches ? pitches->strides : nullptr), source, target = at(to)] {
             for (const Run& run : runs)
               std::memmove(target + run.own, source + run.other, run.size);
           });
  }

  void* open_stream(const std::uint64_t* /*adopted*/, std::uint64_t& native) {
    auto* const stream = new EagerStream{engine_, std::make_shared<Engine::Queue>()};
    stream->queue->is_running = !has("query_never_submits");
    native = reinterpret_cast<std::uintptr_t>(stream);
    return stream;
  }

  void close_stream(void* stream) {
    await(end_of(stream));
    delete static_cast<EagerStream*>(stream);
  }

  void synchronize_stream(void* stream) { await(end_of(stream)); }

  void* record_event(void* stream) {
    // With this flaw, the stream stalls behind its first event until it is synchronised.
    if (has("events_complete_early")) Engine::change([&] { queue_of(stream)->is_running = false; });
    return new Point(end_of(stream));
  }

  void wait_event(void* stream, void* event) {
    const Point point = *static_cast<Point*>(event);
    if (stream == nullptr) return await(point);
    if (has("streams_ignore_events")) return;
    if (point.device != this && has("wait_assumes_own_device")) return;
    engine_.push(queue_of(stream), {[point] { return point.is_reached(); }, {}});
  }

  bool query_event(void* event) const {
    return has("events_complete_early") ||
           Engine::change([&] { return static_cast<Point*>(event)->is_reached(); });
  }

  void release_event(void* event) { delete static_cast<Point*>(event); }

  void* hold_stream(void* stream) {
    if (declines_holds_) plugin::fail(ErrorCode::unsupported, "it has no holds today");
    const auto is_released = std::make_shared<bool>(has("hold_does_nothing"));
    engine_.push(queue_of(stream), {[is_released] { return *is_released; }, {}});
    return new std::shared_ptr(is_released);
  }

  void release_hold(void* hold) {
    const std::unique_ptr<std::shared_ptr<bool>> owned(static_cast<std::shared_ptr<bool>*>(hold));
    Engine::change([&] { **owned = true; });
  }

 private:
  static constexpr std::uint64_t capacity = 64 << 20;

  struct Point {
    const Eager* device;
    Engine::QueueRef queue;
    std::uint64_t position;

    bool is_reached() const { return queue->finished >= position; }
  };

  /// One run of a span, and where it lies on the transfer's other side.
  struct Run {
    std::uint64_t own, other, size;
  };

  static std::vector<Run> runs_of(const tbuf_span& span, const std::uint64_t* other_strides) {
    if (span.region == nullptr) return {{0, 0, span.size}};
    std::vector<Run> runs;
    plugin::for_each_run(span, other_strides, [&](std::uint64_t own, std::uint64_t other) {
      runs.push_back({own - span.offset, other, span.region->run_size});
    });
    return runs;
  }

  static std::uint8_t* at(const tbuf_span& span) {
    const tbuf_memory& memory = *span.memory;
    return reinterpret_cast<std::uint8_t*>(memory.native) + memory.native_offset + span.offset;
  }

  static const Engine::QueueRef& queue_of(void* stream) {
    return static_cast<EagerStream*>(stream)->queue;
  }

  static void await(const Point& point) {
    Engine::change([&] { point.queue->is_running = true; });
    Engine::await([&] { return point.is_reached(); });
  }

  bool has(std::string_view flaw) const { return !flaw.empty() && flaw_ == flaw; }

  void locate(tbuf_memory& memory, void* object, std::uint64_t offset) const {
    memory.native = reinterpret_cast<std::uintptr_t>(object);
    memory.native_offset = offset;
    memory.address = has_handles_ ? 0 : memory.native;
  }

  Point end_of(void* stream) const {
    const Engine::QueueRef& queue = queue_of(stream);
    return {this, queue, Engine::change([&] { return queue->finished + queue->pending.size(); })};
  }

  void submit(void* stream, std::string_view flaw_that_runs_it_now, Engine::Work work) const {
    run_in_turn(has(flaw_that_runs_it_now) ? 0 : reinterpret_cast<std::uintptr_t>(stream),
                std::move(work));
  }

  const std::string flaw_;
  const bool has_handles_;
  const bool declines_holds_;
  sim::Mapping arena_{capacity};
  std::mutex mutex_;
  std::map<std::uint64_t, std::uint64_t> taken_;
  std::uint64_t imports_ = 0;
  Engine engine_;
};

}  // namespace

void run_in_turn(std::uint64_t stream, std::function<void()> work) {
  if (stream == 0) return work();
  const auto& [engine, queue] = *reinterpret_cast<EagerStream*>(stream);
  engine.push(queue, {{}, std::move(work)});
}

Device open_eager(const std::string& uri) {
  [[maybe_unused]] static const bool registered = [] {
    tbuf_backend table = plugin::backend_table<Eager>();
    register_backend(table);
    table.name = "eager_v1";
    table.struct_size = offsetof(tbuf_backend, sync_region);
    register_backend(table);
    return true;
  }();
  return Device::open(uri);
}

}  // namespace tbuf::conformance
