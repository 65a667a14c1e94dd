#include "backends/sim/sim.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "backends/sim/address_space.h"
#include "tbuf/abi/backend_adapter.h"

namespace tbuf::sim {
namespace {

using plugin::fail;

constexpr std::uint32_t device_count = 64;
constexpr std::uint64_t default_memory = std::uint64_t{64} << 30;
constexpr std::uint64_t largest_memory = std::uint64_t{1} << 40;
constexpr std::uint64_t default_latency_us = 50'000;
constexpr const char* description = "Simulated non-coherent accelerator that reports missed syncs";

/// What tbuf_memory.state points to, for shared and device memory. The memory that `allocate` gave
/// owns the allocation, and a wrapped address only refers to it.
struct AllocationRef {
  std::shared_ptr<Allocation> allocation;
  std::uint64_t offset;  ///< Where the memory begins in the allocation.
  bool is_owner;
};

const AllocationRef& reference_of(const tbuf_span& span) {
  return *static_cast<const AllocationRef*>(span.memory->state);
}

Allocation& allocation_of(const tbuf_span& span) { return *reference_of(span).allocation; }

Access access_of(const tbuf_span& span, std::uint32_t intent) {
  const std::uint64_t begin = reference_of(span).offset + span.offset;
  return {Runs({begin, begin + span.size}, span.region),
          {span.name, span.tensor_offset - begin},
          intent | (span.flags & TBUF_SPAN_SPARSE)};
}

std::uint8_t* map_for(const tbuf_span& span, std::uint32_t intent) {
  return allocation_of(span).map(access_of(span, intent));
}

void move_runs(tbuf_region shape, void* to, const std::uint64_t* to_strides, const void* from,
               const std::uint64_t* from_strides) {
  std::copy_n(to_strides, shape.rank, shape.strides);
  plugin::for_each_index(shape, shape.rank, from_strides, [&](auto to_offset, auto from_offset) {
    std::memmove(static_cast<std::byte*>(to) + to_offset,
                 static_cast<const std::byte*>(from) + from_offset, shape.run_size);
  });
}

std::uint64_t option(const plugin::Uri& uri, const char* key, std::uint64_t usual,
                     std::uint64_t most) {
  const std::uint64_t value = uri.number(key).value_or(usual);
  if (value > most) fail(ErrorCode::invalid_argument, key, " is ", value, "; the most is ", most);
  return value;
}

// Bytes move outside the allocations' locks: the caller's side may be a guarded page.
class SimDevice {
 public:
  static constexpr const char* name = "sim";
  static constexpr std::array options{"latency", "memory", "traps"};

  static void list_devices(const plugin::DeviceList& list) { list.add("", description); }

  SimDevice(const plugin::Uri& uri, tbuf_device_info& info)
      : ordinal_(uri.ordinal()),
        selector_(ordinal_ == 0 ? "" : plugin::concat(ordinal_)),
        capacity_(option(uri, "memory", default_memory, largest_memory)),
        traps_(!uri.text("traps") || uri.flag("traps")) {
    static constexpr std::array<char, device_count> domains{};
    if (ordinal_ >= device_count) {
      fail(ErrorCode::unavailable, "the simulated devices are sim:0 to sim:", device_count - 1);
    }
    info.selector = selector_.c_str();
    info.description = description;
    info.ordinal = ordinal_;
    info.flags = TBUF_DEVICE_CHECKS_ORDER;
    info.address_space = TBUF_SPACE_PRIVATE;
    info.queue_delay_us =
        static_cast<std::uint32_t>(option(uri, "latency", default_latency_us, UINT32_MAX));
    info.sync_granularity = line_size;
    info.domain = &domains[ordinal_];
  }

  void allocate(const tbuf_allocation& request, tbuf_memory& memory) {
    memory.kind = request.kind;
    if (request.kind == TBUF_MEMORY_HOST) {
      if (request.size > largest_memory) {
        fail(ErrorCode::out_of_memory, "host memory is limited to ", largest_memory, " bytes");
      }
      auto pages = std::make_unique<Mapping>(request.size);
      memory.host = pages->data();
      memory.state = pages.release();
      return;
    }
    take(request.size);
    try {
      auto reference = std::make_unique<AllocationRef>(
          std::make_shared<Allocation>(
              Allocation::Identity{request.name, ordinal_, reserve_addresses(request.size)},
              request.kind, traps_),
          0, true);
      publish(reference->allocation);
      memory.flags = request.kind == TBUF_MEMORY_SHARED ? TBUF_MEMORY_MIRRORED : 0;
      memory.host = reference->allocation->host_pointer();
      memory.address = reference->allocation->identity().addresses.begin;
      memory.state = reference.release();
    } catch (...) {
      used_ -= request.size;
      throw;
    }
  }

  void import_memory(const tbuf_handle& handle, tbuf_memory& memory) const {
    if (handle.type != TBUF_HANDLE_DEVICE_ADDRESS) {
      fail(ErrorCode::unsupported, "sim imports only its own addresses, through wrap_device");
    }
    auto allocation = find_allocation(ordinal_, handle.value, memory.size, handle.name);
    const std::uint64_t offset = handle.value - allocation->identity().addresses.begin;
    memory.kind = TBUF_MEMORY_DEVICE;
    memory.address = handle.value;
    memory.state = new AllocationRef{std::move(allocation), offset, false};
  }

  void release(const tbuf_memory& memory) {
    if (memory.kind == TBUF_MEMORY_HOST) {
      delete static_cast<Mapping*>(memory.state);
      return;
    }
    const std::unique_ptr<AllocationRef> reference(static_cast<AllocationRef*>(memory.state));
    if (!reference->is_owner) return;
    used_ -= memory.size;
    reference->allocation->free();
    withdraw(*reference->allocation);
  }

  void sync(const tbuf_span& span, tbuf_direction direction) {
    if (direction == TBUF_TO_DEVICE) {
      allocation_of(span).sync_to_device(access_of(span, span.flags));
    } else {
      allocation_of(span).sync_to_host(access_of(span, span.flags));
    }
  }

  void finish_read(const tbuf_span& span) { allocation_of(span).finish_read(access_of(span, 0)); }

  void prepare_write(const tbuf_span& span) {
    allocation_of(span).prepare_write(access_of(span, 0));
  }

  void read(const tbuf_span& from, void* to) {
    std::memcpy(to, map_for(from, TBUF_SPAN_READ), from.size);
  }

  void write(const tbuf_span& to, const void* from) {
    std::memcpy(map_for(to, TBUF_SPAN_WRITE), from, to.size);
  }

  void copy(const tbuf_span& to, const tbuf_span& from) {
    const std::uint8_t* const source = map_for(from, TBUF_SPAN_READ);
    std::memmove(map_for(to, TBUF_SPAN_WRITE), source, to.size);
  }

  void fill(const tbuf_span& to, std::uint8_t value) {
    std::memset(map_for(to, TBUF_SPAN_WRITE), value, to.size);
  }

  void sync_region(const tbuf_span& span, tbuf_direction direction) { sync(span, direction); }

  void prepare_write_region(const tbuf_span& span) { prepare_write(span); }

  void read_region(const tbuf_span& from, void* to, const std::uint64_t* host_strides) {
    const std::uint8_t* const source = map_for(from, TBUF_SPAN_READ);
    move_runs(*from.region, to, host_strides, source, from.region->strides);
  }

  void write_region(const tbuf_span& to, const void* from, const std::uint64_t* host_strides) {
    move_runs(*to.region, map_for(to, TBUF_SPAN_WRITE), to.region->strides, from, host_strides);
  }

  void copy_region(const tbuf_span& to, const tbuf_span& from) {
    const std::uint8_t* const source = map_for(from, TBUF_SPAN_READ);
    write_region(to, source, from.region->strides);
  }

  void* map(const tbuf_span& span) { return map_for(span, span.flags); }

  void begin_use(const tbuf_span& span, const char* work) {
    allocation_of(span).begin_use(access_of(span, span.flags), work);
  }

  void end_use(const tbuf_span& span, const char* work) {
    allocation_of(span).end_use(access_of(span, span.flags), work);
  }

 private:
  void take(std::uint64_t size) {
    std::uint64_t used = used_;
    do {
      if (size > capacity_ - used) {
        fail(ErrorCode::out_of_memory, size, " bytes do not fit: ", used, " of ", capacity_,
             " are in use; free some, or raise the URI's memory=");
      }
    } while (!used_.compare_exchange_weak(used, used + size));
  }

  std::uint32_t ordinal_;
  std::string selector_;
  std::uint64_t capacity_;
  bool traps_;
  std::atomic<std::uint64_t> used_ = 0;
};

}  // namespace

const tbuf_backend& backend() { return plugin::backend_table<SimDevice>(); }

}  // namespace tbuf::sim
