#include "tests/faults/failing_backend.h"

#include <tbuf/tbuf.h>

#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>

#include "backends/sim/sim.h"
#include "tbuf/abi/failure.h"
#include "tests/conformance/planted_backend.h"

namespace tbuf::faults {
namespace {

using plugin::concat;
using Table = tbuf_backend;

/// The handle of an open device.
struct Inner {
  const Table& table;
  void* handle = nullptr;
  bool is_lost = false;
  bool resolves = false;
};

struct Books {
  std::recursive_mutex mutex;  // Held throughout each call.
  std::optional<Cue> cue;
  std::size_t calls = 0;
  std::string failed_slot;
  std::map<const void*, const char*> open;
  std::vector<std::string> broken;
} books;

void note_closed(const void* object) {
  if (books.open.erase(object) == 0) books.broken.emplace_back("something was released twice");
}

void check_argument(const char* /*slot*/, const auto& /*other*/) {}

void check_argument(const char* slot, const tbuf_span* span) {
  if (span->memory->state == nullptr || books.open.contains(span->memory)) return;
  books.broken.push_back(concat(slot, " was given released memory"));
}

template <auto a, auto b>
constexpr bool is = false;
template <auto a>
constexpr bool is<a, a> = true;

/// A wait that reports a failure has still waited, as a driver's has.
template <auto slot, class... Args>
void finish_anyway(const Inner& inner, Args... args) {
  const std::tuple all(args...);
  if constexpr (is<slot, &Table::query_event>) {
    inner.table.wait_event(inner.handle, nullptr, std::get<0>(all), std::get<2>(all));
  } else if constexpr (is<slot, &Table::wait_event>) {
    if (std::get<0>(all) == nullptr) inner.table.wait_event(inner.handle, args...);
  } else if constexpr (is<slot, &Table::synchronize_stream> || is<slot, &Table::end_use>) {
    (inner.table.*slot)(inner.handle, args...);
  }
}

template <auto slot, class... Args>
void note_made(const Inner& inner, const char* name, Args... args) {
  const std::tuple all(args...);
  if constexpr (is<slot, &Table::allocate> || is<slot, &Table::import_memory>) {
    books.open.emplace(std::get<1>(all), name);
    if (inner.resolves) std::get<1>(all)->flags |= TBUF_MEMORY_RESOLVED;
  } else if constexpr (is<slot, &Table::open_stream> || is<slot, &Table::record_event>) {
    books.open.emplace(*std::get<1>(all), name);
  }
}

template <auto slot>
void interpose(Table& table, const char* slot_name) {
  [[maybe_unused]] static const char* const name = slot_name;
  if (table.*slot == nullptr) return;
  table.*slot = [](void* device, auto... args) -> tbuf_status {
    const std::lock_guard hold(books.mutex);
    Inner& inner = *static_cast<Inner*>(device);
    (check_argument(name, args), ...);
    // Another thread may have been on its way in as the device was lost.
    if (inner.is_lost) return TBUF_DEVICE_LOST;
    tbuf_status status = next_status(name, std::get<sizeof...(args) - 1>(std::tuple(args...)));
    inner.is_lost = status == TBUF_DEVICE_LOST;
    if (status == TBUF_OK) {
      status = (inner.table.*slot)(inner.handle, args...);
      if (status == TBUF_OK) note_made<slot>(inner, name, args...);
    } else if (!inner.is_lost) {
      finish_anyway<slot>(inner, args...);
    }
    return status;
  };
}

void interpose_releases(Table& table) {
  table.close = [](void* device) {
    const std::lock_guard hold(books.mutex);
    const std::unique_ptr<Inner> inner(static_cast<Inner*>(device));
    note_closed(device);
    inner->table.close(inner->handle);
  };
  table.release = [](void* device, const tbuf_memory* memory, void* stream) {
    const std::lock_guard hold(books.mutex);
    const Inner& inner = *static_cast<Inner*>(device);
    note_closed(memory);
    inner.table.release(inner.handle, memory, inner.is_lost ? nullptr : stream);
  };
  table.finish_read = nullptr;
  if (table.open_stream == nullptr) return;
  table.close_stream = [](void* device, void* stream) {
    const std::lock_guard hold(books.mutex);
    const Inner& inner = *static_cast<Inner*>(device);
    note_closed(stream);
    // Work that is left still runs, so AddressSanitizer sees if its memory has gone.
    tbuf_error ignored;
    if (!inner.is_lost) inner.table.synchronize_stream(inner.handle, stream, &ignored);
    inner.table.close_stream(inner.handle, stream);
  };
  table.release_event = [](void* device, void* event) {
    const std::lock_guard hold(books.mutex);
    const Inner& inner = *static_cast<Inner*>(device);
    note_closed(event);
    inner.table.release_event(inner.handle, event);
  };
}

Table bare_backend() {
  Table table{};
  std::memcpy(&table, &conformance::planted_backend(), offsetof(Table, import_memory));
  table.resolve = [](void*, auto memory, auto offset, auto address, auto contiguous, auto) {
    *address = memory->address + offset;
    *contiguous = memory->size - offset;
    return tbuf_status{TBUF_OK};
  };
  return table;
}

template <auto make_table>
void register_failing(const char* name) {
  static const Table original = make_table();
  Table table = original;
  table.name = name;
  table.open = [](const tbuf_uri* uri, tbuf_device_info* info, void** device, tbuf_error* error) {
    const std::lock_guard hold(books.mutex);
    auto inner = std::make_unique<Inner>(original, nullptr, false, original.resolve != nullptr);
    tbuf_status status = next_status("open", error);
    if (status == TBUF_OK) status = original.open(uri, info, &inner->handle, error);
    if (status == TBUF_OK) books.open.emplace(*device = inner.release(), "open");
    return status;
  };
  interpose_releases(table);
#define INTERPOSE(slot) interpose<&Table::slot>(table, #slot)
  INTERPOSE(allocate), INTERPOSE(sync), INTERPOSE(read), INTERPOSE(write);
  INTERPOSE(import_memory), INTERPOSE(export_memory), INTERPOSE(resolve), INTERPOSE(prepare_write);
  INTERPOSE(copy), INTERPOSE(fill), INTERPOSE(convert);
  INTERPOSE(open_stream), INTERPOSE(synchronize_stream);
  INTERPOSE(record_event), INTERPOSE(wait_event), INTERPOSE(query_event);
  INTERPOSE(map), INTERPOSE(begin_use), INTERPOSE(end_use);
#undef INTERPOSE
  register_backend(table);
}

}  // namespace

void register_failing_backends() {
  static std::once_flag once;
  std::call_once(once, [] {
    register_backend(conformance::planted_backend());
    register_failing<bare_backend>("failing_bare");
    register_failing<conformance::planted_backend>("failing_streams");
    register_failing<sim::backend>("failing_sim");
  });
}

void arm(const Cue& cue) {
  const std::lock_guard hold(books.mutex);
  books.cue = cue;
  books.calls = 0;
  books.failed_slot.clear();
}

tbuf_status next_status(const char* slot, tbuf_error* error) {
  const std::lock_guard hold(books.mutex);
  if (!books.cue) return TBUF_OK;
  const std::size_t position = books.calls++;
  if (position < books.cue->position) return TBUF_OK;
  if (position > books.cue->position && !books.cue->persists) return TBUF_OK;
  if (books.failed_slot.empty()) books.failed_slot = slot;
  std::snprintf(error->message, sizeof error->message, "%s of %s", injected, slot);
  return books.cue->status;
}

std::string disarm() {
  const std::lock_guard hold(books.mutex);
  books.cue.reset();
  return books.failed_slot;
}

std::vector<std::string> audit() {
  const std::lock_guard hold(books.mutex);
  std::vector<std::string> findings = std::exchange(books.broken, {});
  for (const auto& [object, maker] : std::exchange(books.open, {})) {
    findings.push_back(concat("what ", maker, " made was never released"));
  }
  return findings;
}

}  // namespace tbuf::faults
