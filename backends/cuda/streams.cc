#include "backends/cuda/streams.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tbuf::cuda {
namespace {

template <class Handle>
Handle take_last(std::mutex& mutex, std::vector<Handle>& idle) {
  const std::lock_guard lock(mutex);
  if (idle.empty()) return nullptr;
  Handle handle = std::move(idle.back());
  idle.pop_back();
  return handle;
}

}  // namespace

CUdeviceptr KeptTables::find_or_send(std::span<const std::byte> bytes,
                                     const std::function<void(CUdeviceptr)>& send) {
  auto found = std::ranges::find_if(tables_, [&](const Table& table) {
    return table.bytes.size() == bytes.size() &&
           std::memcmp(table.bytes.data(), bytes.data(), bytes.size()) == 0;
  });
  if (found == tables_.end()) {
    if (tables_.size() < most_kept) tables_.emplace_back();
    Table& table = *--found;
    table.bytes.clear();  // If a step below fails, the contents are unknown.
    if (table.block.size < bytes.size()) {
      heap_.release(std::exchange(table.block, {}), stream_);
      table.block = heap_.allocate(bytes.size(), stream_);
    }
    send(table.block.address);
    table.bytes.assign(bytes.begin(), bytes.end());
  }
  tables_.splice(tables_.begin(), tables_, found);
  return found->block.address;
}

void KeptTables::clear() noexcept {
  for (const Table& table : tables_) heap_.release(table.block, stream_);
  tables_.clear();
}

StreamState::StreamState(const Context& context, DeviceHeap& heap, std::optional<CUstream> adopted)
    : context(context),
      owned(!adopted),
      handle(adopted ? *adopted : create_stream()),
      tables(heap, handle) {}

StreamState::~StreamState() {
  const Current current(context, std::nothrow);
  tables.clear();
  if (past_holds != nullptr) {  // The words that it waits on may go with the device.
    driver().cuEventSynchronize(past_holds);
    driver().cuEventDestroy(past_holds);
  }
  if (owned) driver().cuStreamDestroy(handle);
}

Recycler::~Recycler() {
  const Current current(context_, std::nothrow);
  for (CUevent event : events_) driver().cuEventDestroy(event);
}

CUevent Recycler::take_event() {
  CUevent event = take_last(mutex_, events_);
  if (event == nullptr) TBUF_CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  return event;
}

std::unique_ptr<StreamState> Recycler::take_stream() {
  std::unique_ptr<StreamState> stream = take_last(mutex_, streams_);
  return stream ? std::move(stream) : std::make_unique<StreamState>(context_, heap_);
}

void Recycler::put_back(CUevent event) {
  const std::lock_guard lock(mutex_);
  events_.push_back(event);
}

void Recycler::put_back(std::unique_ptr<StreamState> stream) {
  const std::lock_guard lock(mutex_);
  streams_.push_back(std::move(stream));
}

CallStream::CallStream(const Context& context, Recycler& recycler, void* callers_stream)
    : current_(context),
      recycler_(recycler),
      borrowed_(callers_stream == nullptr ? recycler.take_stream() : nullptr),
      state_(borrowed_ ? *borrowed_ : *static_cast<StreamState*>(callers_stream)) {}

CallStream::~CallStream() {
  // A call that failed half way leaves nothing running, since its caller may now free the memory.
  if (!finished_) driver().cuStreamSynchronize(state_.handle);
  if (borrowed_) recycler_.put_back(std::move(borrowed_));
}

void CallStream::finish() {
  if (borrowed_) TBUF_CU(cuStreamSynchronize, state_.handle);
  finished_ = true;
}

}  // namespace tbuf::cuda
