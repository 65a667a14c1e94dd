#include "backends/cuda/host_transfers.h"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "backends/cuda/helper_threads.h"
#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/pitched_copy.h"

namespace tbuf::cuda {
namespace {

constexpr std::uint64_t least_bytes_per_thread = 4 << 20;
constexpr int most_threads = 8;
constexpr std::uint64_t load_alignment = 64;

/// Whether DMA reaches all of it. Memory of which only a part is pinned counts as pageable.
bool is_all_pinned(const HostTransfer& transfer) {
  const CUdeviceptr address = address_of(transfer.host);
  const PointerInfo info(address);
  if (info.type == CU_MEMORYTYPE_DEVICE && info.managed == 0) {
    plugin::fail(ErrorCode::invalid_argument, plugin::Hex{address},
                 " was given as host memory, and is a GPU's; wrap it with wrap_device");
  }
  return is_pinned(info, address, transfer.host_extent());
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
    TBUF_CU(cuMemHostAlloc, reinterpret_cast<void**>(&slots), slot_count * slot_size,
            CU_MEMHOSTALLOC_DEVICEMAP);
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
  return driver().cuEventQuery(drained[open]) != CUDA_ERROR_NOT_READY;
}

std::byte* HostTransfers::Ring::take(std::uint64_t size) {
  if (size > slot_size - filled) {
    const unsigned next = (open + 1) % slot_count;
    TBUF_CU(cuEventSynchronize, drained[next]);
    open = next;
    filled = 0;
  }
  return slot(open) +
         std::exchange(filled, filled + divide_up(size, load_alignment) * load_alignment);
}

void HostTransfers::queue_pinned(const HostTransfer& transfer, tbuf_direction direction,
                                 CUstream stream) const {
  PitchedAddress to{transfer.device, transfer.region.strides};
  PitchedAddress from{address_of(transfer.host), transfer.host_strides};
  // The driver's copies from host to host wait for the stream, however they are called ("API
  // synchronization behavior" in its manual). A kernel only queues.
  const CUdeviceptr mapped = transfer.is_within_host ? PointerInfo(from.first).for_kernels : 0;
  if (mapped != 0) from.first = mapped;
  if (direction == TBUF_TO_HOST) std::swap(to, from);
  if (mapped != 0) return launcher_.copy(to, from, transfer.region, stream);
  queue_pitched_copy(to, from, transfer.region, max_pitch_, stream);
}

void HostTransfers::queue_slot(const HostTransfer& load, std::byte* slot, tbuf_direction direction,
                               CUstream stream) const {
  const tbuf_region packed = load.packed();
  queue_pinned({load.device, load.region, slot, packed.strides, load.is_within_host}, direction,
               stream);
}

void HostTransfers::upload_share(Ring& ring, const Share& share, CUstream stream) const {
  for (std::uint64_t index = share.first; index < share.end; ++index) {
    const HostTransfer load = share.loads[index];
    std::byte* const room = ring.take(load.size());
    load.pack(room);
    try {
      queue_slot(load, room, TBUF_TO_DEVICE, stream);
      TBUF_CU(cuEventRecord, ring.drained[ring.open], stream);
    } catch (...) {
      driver().cuStreamSynchronize(stream);  // Nothing else would tell when the slot is free.
      throw;
    }
  }
}

void HostTransfers::download_share(Ring& ring, const Share& share, CUstream stream) const {
  try {
    for (std::uint64_t asked = share.first, taken = asked; taken < share.end; ++taken) {
      for (; asked < std::min(share.end, taken + slot_count); ++asked) {
        queue_slot(share.loads[asked], ring.slot(asked), TBUF_TO_HOST, stream);
        TBUF_CU(cuEventRecord, ring.drained[asked % slot_count], stream);
      }
      TBUF_CU(cuEventSynchronize, ring.drained[taken % slot_count]);
      share.loads[taken].unpack(ring.slot(taken));
    }
  } catch (...) {
    driver().cuStreamSynchronize(stream);  // The ring's next user counts on idle slots.
    throw;
  }
  ring.filled = 0;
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

/// Calls `move(ring, share)` for shares that cover the transfer, on several threads.
template <class Move>
void HostTransfers::in_shares(const HostTransfer& transfer, CUstream stream, Move move) {
  const SlotLoads loads(transfer, slot_size);
  const std::uint64_t each = divide_up(loads.count(), thread_count(transfer.size()));
  const auto move_share = [&](std::uint64_t share) {
    const std::uint64_t first = share * each;
    const Current current(context_);
    std::list<Ring> leased = lease(stream);
    const auto put_back = [&] {
      const std::lock_guard lock(mutex_);
      rings_.splice(rings_.begin(), leased);
    };
    try {
      move(leased.front(), Share{loads, first, std::min(first + each, loads.count())});
    } catch (...) {
      put_back();
      throw;
    }
    put_back();
  };
  share_among_threads(divide_up(loads.count(), each), std::ref(move_share));
}

void HostTransfers::upload(const HostTransfer& transfer, CUstream stream) {
  if (is_all_pinned(transfer)) return queue_pinned(transfer, TBUF_TO_DEVICE, stream);
  in_shares(transfer, stream,
            [&](Ring& ring, const Share& share) { upload_share(ring, share, stream); });
}

void HostTransfers::download(const HostTransfer& transfer, CUstream stream) {
  if (is_all_pinned(transfer)) return queue_pinned(transfer, TBUF_TO_HOST, stream);
  in_shares(transfer, stream,
            [&](Ring& ring, const Share& share) { download_share(ring, share, stream); });
}

}  // namespace tbuf::cuda
