// A backend that writes down how the core opens it, and how the host's accesses open and close.
#pragma once

#include <gtest/gtest.h>
#include <tbuf/abi/backend_adapter.h>
#include <tbuf/tbuf.h>

#include <cstring>
#include <map>
#include <set>

namespace tbuf::conformance {

/// Its shared memory is reached as by map and unmap. `granule=SIZE` is how far a sync widens.
class Bracket {
 public:
  static constexpr const char* name = "bracket";
  static constexpr std::array options{"granule"};
  static constexpr std::uint32_t flags = TBUF_BACKEND_AUTO | TBUF_BACKEND_ADOPTS;

  struct Books {
    std::map<std::string, std::int32_t> ranks;  ///< The devices that it lists.
    std::string broken;                         ///< This one is listed, and does not open.
    int opens = 0;
    int closes = 0;
    std::multiset<std::tuple<const tbuf_memory*, std::uint64_t, std::uint64_t>> maps;
    int maps_made = 0;
    int lone_syncs = 0;
    int calls_until_failure = -1;  ///< It counts `sync` and `prepare_write`.
  };

  /// Registers the backend, and returns its books, which begin anew.
  static Books& start() {
    [[maybe_unused]] static const bool registered =
        (register_backend(plugin::backend_table<Bracket>()), true);
    return books() = {};
  }

  static void list_devices(const plugin::DeviceList& list) {
    for (const auto& [selector, rank] : books().ranks) list.add(selector, "Keeps books", {}, rank);
  }

  Bracket(const plugin::Uri& uri, tbuf_device_info& info)
      : selector_(uri.adopted() ? plugin::concat("adopted", *uri.adopted())
                                : plugin::concat(uri.ordinal())) {
    if (selector_ == books().broken) plugin::fail(ErrorCode::device, "it does not answer");
    info.selector = selector_.c_str();
    info.native = uri.adopted().value_or(0);
    info.sync_granularity = uri.number("granule").value_or(1);
    ++books().opens;
  }
  ~Bracket() { ++books().closes; }

  void allocate(const tbuf_allocation& request, tbuf_memory& memory) {
    memory.kind = request.kind == TBUF_MEMORY_DEVICE ? TBUF_MEMORY_DEVICE : TBUF_MEMORY_SHARED;
    memory.state = std::memset(operator new(request.size, alignment), 0, request.size);
    memory.address = reinterpret_cast<std::uintptr_t>(memory.state);
    if (memory.kind == TBUF_MEMORY_SHARED) memory.host = memory.state;
  }

  void release(const tbuf_memory& memory) { operator delete(memory.state, alignment); }

  void read(const tbuf_span& from, void* to) { std::memcpy(to, at(from), from.size); }
  void write(const tbuf_span& to, const void* from) { std::memcpy(at(to), from, to.size); }
  void copy(const tbuf_span& to, const tbuf_span& from) { write(to, at(from)); }

  void prepare_write(const tbuf_span& span) {
    fail_if_due();
    open_map(span);
  }

  void sync(const tbuf_span& span, tbuf_direction direction) {
    const bool has_intent = (span.flags & (TBUF_SPAN_READ | TBUF_SPAN_WRITE)) != 0;
    if (has_intent && direction == TBUF_TO_DEVICE) close_map(span);
    fail_if_due();
    if (has_intent && direction == TBUF_TO_HOST) open_map(span);
    books().lone_syncs += has_intent ? 0 : 1;
  }

  void finish_read(const tbuf_span& span) { close_map(span); }

 private:
  static constexpr std::align_val_t alignment{256};

  static Books& books() {
    static Books books;
    return books;
  }

  static void* at(const tbuf_span& span) {
    return reinterpret_cast<void*>(span.memory->address + span.offset);
  }

  static void fail_if_due() {
    if (books().calls_until_failure-- == 0) plugin::fail(ErrorCode::device, "the bus timed out");
  }

  static void open_map(const tbuf_span& span) {
    books().maps.emplace(span.memory, span.offset, span.size);
    ++books().maps_made;
  }

  static void close_map(const tbuf_span& span) {
    EXPECT_FALSE(books().maps.extract({span.memory, span.offset, span.size}).empty())
        << span.size << " bytes at " << span.offset << " of '" << span.name << "' were not mapped";
  }

  const std::string selector_;
};

}  // namespace tbuf::conformance
