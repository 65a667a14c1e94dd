#include "backends/cuda/host_transfers.h"

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <vector>

#include "backends/cuda/kernels/kernel.h"

namespace tbuf::cuda {
namespace {

constexpr std::uint64_t least_bytes_per_thread = 4 << 20;
constexpr int most_threads = 8;

/// Whether DMA reaches all of it. Memory of which only a part is pinned counts as pageable.
bool is_pinned(const void* host, std::uint64_t size) {
  const CUdeviceptr address = address_of(host);
  const PointerInfo info(address);
  if (info.type == CU_MEMORYTYPE_DEVICE && info.managed == 0) {
    plugin::fail(ErrorCode::invalid_argument, plugin::Hex{address},
                 " was given as host memory, and is a GPU's; wrap it with wrap_device");
  }
  return info.type == CU_MEMORYTYPE_HOST && info.managed == 0 && info.holds(address, size);
}

/// Up to half of the cores that this thread may run on.
std::uint64_t thread_count(std::uint64_t size) {
  cpu_set_t cores;
  if (size < 2 * least_bytes_per_thread || sched_getaffinity(0, sizeof cores, &cores) != 0)
    return 1;
  const int spare = std::clamp(CPU_COUNT(&cores) / 2, std::min(CPU_COUNT(&cores), 2), most_threads);
  return std::min<std::uint64_t>(spare, size / least_bytes_per_thread);
}

}  // namespace

void HostTransfers::Ring::create() {
  try {
    TBUF_CU(cuMemHostAlloc, reinterpret_cast<void**>(&slots), slot_count * slot_size, 0);
    for (CUevent& event : drained) TBUF_CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  } catch (...) {
    destroy();
    throw;
  }
}

void HostTransfers::Ring::destroy() noexcept {
  for (CUevent event : drained) {
    if (event != nullptr) driver().cuEventDestroy(event);
  }
  if (slots != nullptr) driver().cuMemFreeHost(slots);
}

bool HostTransfers::Ring::is_idle() const {
  const unsigned last = (next + slot_count - 1) % slot_count;
  return driver().cuEventQuery(drained[last]) != CUDA_ERROR_NOT_READY;
}

void HostTransfers::Ring::upload(CUdeviceptr to, const std::byte* from, std::uint64_t size,
                                 CUstream stream) {
  for (std::uint64_t done = 0; done < size; done += slot_size) {
    const std::uint64_t bytes = std::min(slot_size, size - done);
    std::byte* const slot = slots + next * slot_size;
    TBUF_CU(cuEventSynchronize, drained[next]);
    std::memcpy(slot, from + done, bytes);
    TBUF_CU(cuMemcpyAsync, to + done, address_of(slot), bytes, stream);
    if (const CUresult result = driver().cuEventRecord(drained[next], stream)) {
      driver().cuStreamSynchronize(stream);  // Nothing else would tell when the slot is free.
      raise(result, "cuEventRecord");
    }
    next = (next + 1) % slot_count;
  }
}

void HostTransfers::Ring::download(std::byte* to, CUdeviceptr from, std::uint64_t size,
                                   CUstream stream) {
  const std::uint64_t chunks = divide_up(size, slot_size);
  const auto bytes = [&](std::uint64_t chunk) {
    return std::min(slot_size, size - chunk * slot_size);
  };
  const auto slot = [&](std::uint64_t chunk) { return slots + chunk % slot_count * slot_size; };
  try {
    for (std::uint64_t asked = 0, taken = 0; taken < chunks; ++taken) {
      for (; asked < std::min(chunks, taken + slot_count); ++asked) {
        TBUF_CU(cuMemcpyAsync, address_of(slot(asked)), from + asked * slot_size, bytes(asked),
                stream);
        TBUF_CU(cuEventRecord, drained[asked % slot_count], stream);
      }
      TBUF_CU(cuEventSynchronize, drained[taken % slot_count]);
      std::memcpy(to + taken * slot_size, slot(taken), bytes(taken));
    }
  } catch (...) {
    driver().cuStreamSynchronize(stream);  // The ring's next user counts on idle slots.
    throw;
  }
}

HostTransfers::~HostTransfers() {
  const Current current(context_, std::nothrow);
  for (Ring& ring : rings_) ring.destroy();
}

/// Never a ring that another stream has yet to drain, as that stream may be held up for long.
std::list<HostTransfers::Ring> HostTransfers::lease(CUstream stream) {
  std::list<Ring> leased;
  {
    const std::lock_guard lock(mutex_);
    auto found = std::ranges::find(rings_, stream, &Ring::last_stream);
    if (found == rings_.end()) found = std::ranges::find_if(rings_, &Ring::is_idle);
    if (found != rings_.end()) leased.splice(leased.begin(), rings_, found);
  }
  if (leased.empty()) leased.emplace_back().create();
  leased.front().last_stream = stream;
  return leased;
}

/// Calls `move(ring, offset, size)` for parts that cover `size` bytes, each on a thread of its own.
template <class Move>
void HostTransfers::in_parts(std::uint64_t size, CUstream stream, Move move) {
  const std::uint64_t part = divide_up(divide_up(size, thread_count(size)), slot_size) * slot_size;
  const auto move_part = [&](std::uint64_t offset) {
    const Current current(context_);
    std::list<Ring> leased = lease(stream);
    const auto put_back = [&] {
      const std::lock_guard lock(mutex_);
      rings_.splice(rings_.begin(), leased);
    };
    try {
      move(leased.front(), offset, std::min(part, size - offset));
    } catch (...) {
      put_back();
      throw;
    }
    put_back();
  };
  std::vector<std::future<void>> others;
  for (std::uint64_t offset = part; offset < size; offset += part) {
    // Deferred only if no thread can be started.
    others.push_back(std::async(std::launch::async | std::launch::deferred, move_part, offset));
  }
  move_part(0);
  for (std::future<void>& other : others) other.get();
}

void HostTransfers::upload(CUdeviceptr to, const void* from, std::uint64_t size, CUstream stream) {
  if (is_pinned(from, size)) return TBUF_CU(cuMemcpyAsync, to, address_of(from), size, stream);
  in_parts(size, stream, [&](Ring& ring, std::uint64_t offset, std::uint64_t bytes) {
    ring.upload(to + offset, static_cast<const std::byte*>(from) + offset, bytes, stream);
  });
}

void HostTransfers::download(void* to, CUdeviceptr from, std::uint64_t size, CUstream stream) {
  if (is_pinned(to, size)) return TBUF_CU(cuMemcpyAsync, address_of(to), from, size, stream);
  in_parts(size, stream, [&](Ring& ring, std::uint64_t offset, std::uint64_t bytes) {
    ring.download(static_cast<std::byte*>(to) + offset, from + offset, bytes, stream);
  });
}

}  // namespace tbuf::cuda
