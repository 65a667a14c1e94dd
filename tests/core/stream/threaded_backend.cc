#include "tests/core/stream/threaded_backend.h"

#include <tbuf/abi/backend_adapter.h>
#include <tbuf/abi/conversion.h>
#include <tbuf/tbuf.h>

#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

namespace tbuf::threaded {
namespace {

using Outcome = std::shared_future<void>;

/// Runs its commands in order on a thread.
class Commands {
 public:
  Commands() = default;
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;
  ~Commands() {
    push({});
    thread_.join();
  }

  void push(std::function<void()> command) {
    const std::scoped_lock lock(mutex_);
    pending_.push_back(std::move(command));
    changed_.notify_one();
  }

  /// Only the first event after a failed command has the failure.
  Outcome mark() {
    const auto reached = std::make_shared<std::promise<void>>();
    Outcome outcome = reached->get_future();
    push([this, reached] {
      if (!std::exchange(has_failed, false)) return reached->set_value();
      reached->set_exception(std::make_exception_ptr(Error(ErrorCode::device, "a command failed")));
    });
    return outcome;
  }

  bool has_failed = false;  ///< Only the thread uses this.

 private:
  void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return !pending_.empty(); });
      const std::function<void()> command = std::move(pending_.front());
      pending_.pop_front();
      lock.unlock();
      if (!command) return;
      controls.is_paused.wait(true);
      command();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> pending_;
  std::thread thread_{[this] { serve(); }};
};

class Threaded {
 public:
  static constexpr const char* name = "threaded";
  static constexpr std::array options{"memory"};
  static void list_devices(const plugin::DeviceList& list) { list.add("", "Streams are threads"); }

  Threaded(const plugin::Uri& uri, tbuf_device_info& /*info*/)
      : capacity_(uri.number("memory").value_or(UINT64_MAX)) {}

  void allocate(const tbuf_allocation& request, tbuf_memory& memory) {
    if (used_.fetch_add(request.size) + request.size > capacity_) {
      used_ -= request.size;
      plugin::fail(ErrorCode::out_of_memory, "it is full");
    }
    const auto bytes = [&] { return std::aligned_alloc(256, (request.size + 255) / 256 * 256); };
    memory.kind = request.kind == TBUF_MEMORY_DEVICE ? TBUF_MEMORY_DEVICE : TBUF_MEMORY_SHARED;
    memory.address = reinterpret_cast<std::uintptr_t>(bytes());
    if (memory.kind == TBUF_MEMORY_DEVICE) return;
    memory.flags = TBUF_MEMORY_MIRRORED;
    memory.host = bytes();
  }

  void release(const tbuf_memory& memory, void* stream) {
    used_ -= memory.size;
    const auto free_both = [memory] {
      std::free(memory.host);
      std::free(reinterpret_cast<void*>(memory.address));
    };
    stream != nullptr ? commands(stream).push(free_both) : free_both();
  }

  void sync(const tbuf_span& span, tbuf_direction direction, void* stream) {
    std::byte* const host = static_cast<std::byte*>(span.memory->host) + span.offset;
    direction == TBUF_TO_HOST ? read(span, host, stream) : write(span, host, stream);
  }

  void read(const tbuf_span& from, void* to, void* stream) {
    run(stream, [=, source = at(from)] { std::memcpy(to, source, from.size); });
  }

  void write(const tbuf_span& to, const void* from, void* stream) {
    run(stream, [=, target = at(to)] { std::memcpy(target, from, to.size); });
  }

  void copy(const tbuf_span& to, const tbuf_span& from, void* stream) {
    write(to, at(from), stream);
  }

  void fill(const tbuf_span& to, std::uint8_t value, void* stream) {
    if (stream != nullptr && controls.fails_next_fill.exchange(false)) {
      return run(stream, [stream] { commands(stream).has_failed = true; });
    }
    run(stream, [=, target = at(to)] { std::memset(target, value, to.size); });
  }

  /// Widens dense bytes, which is enough to make the core allocate a temporary for an upload.
  bool convert(const tbuf_conversion& step, const tbuf_span& to, const tbuf_span& from,
               void* stream) {
    if (step.arithmetic != TBUF_ARITHMETIC_CAST || step.from_dtype != TBUF_UINT8 ||
        step.to_dtype != TBUF_INT16 || step.rank != 1 || to.size != 2 * from.size) {
      return false;
    }
    run(stream,
        [source = reinterpret_cast<std::uint8_t*>(at(from)), size = from.size,
         target = reinterpret_cast<std::int16_t*>(at(to))] { std::copy_n(source, size, target); });
    return true;
  }

  void* open_stream(const std::uint64_t* /*adopted*/, std::uint64_t& native) {
    auto* const stream = new Commands;
    native = reinterpret_cast<std::uintptr_t>(stream);
    return stream;
  }

  void close_stream(void* stream) { delete &commands(stream); }
  void synchronize_stream(void* stream) { commands(stream).mark().get(); }

  void* record_event(void* stream) {
    ++controls.live_events;
    return new Outcome(commands(stream).mark());
  }

  void wait_event(void* stream, void* event) {
    const Outcome outcome = *static_cast<Outcome*>(event);
    stream != nullptr ? commands(stream).push([outcome] { outcome.wait(); }) : outcome.get();
  }

  bool query_event(void* event) {
    ++controls.event_queries;
    const Outcome outcome = *static_cast<Outcome*>(event);
    if (outcome.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
    outcome.get();
    return true;
  }

  void release_event(void* event) {
    --controls.live_events;
    delete static_cast<Outcome*>(event);
  }

 private:
  static Commands& commands(void* stream) { return *static_cast<Commands*>(stream); }

  static std::byte* at(const tbuf_span& span) {
    return reinterpret_cast<std::byte*>(span.memory->address + span.offset);
  }

  static void run(void* stream, const std::function<void()>& command) {
    if (stream == nullptr) return command();
    commands(stream).push([command] {
      command();
      ++controls.commands_done;
    });
  }

  const std::uint64_t capacity_;
  std::atomic<std::uint64_t> used_ = 0;
};

}  // namespace

void register_backends() {
  static std::once_flag once;
  std::call_once(once, [] {
    tbuf_backend table = plugin::backend_table<Threaded>();
    register_backend(table);
    table.name = "threaded_with_holds";
    table.hold_stream = [](void*, void* stream, void** hold, tbuf_error*) -> tbuf_status {
      auto* const released = new std::promise<void>;
      static_cast<Commands*>(stream)->push(
          [done = released->get_future().share()] { done.wait(); });
      *hold = released;
      ++controls.holds;
      return TBUF_OK;
    };
    table.release_hold = [](void*, void* hold) {
      std::unique_ptr<std::promise<void>>(static_cast<std::promise<void>*>(hold))->set_value();
    };
    register_backend(table);
  });
}

}  // namespace tbuf::threaded
