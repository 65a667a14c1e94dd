#include "backends/cuda/streams.h"

namespace tbuf::cuda {
namespace {

template <class Handle>
Handle take_last(std::mutex& mutex, std::vector<Handle>& idle) {
  const std::lock_guard lock(mutex);
  if (idle.empty()) return nullptr;
  const Handle handle = idle.back();
  idle.pop_back();
  return handle;
}

}  // namespace

CUstream create_stream() {
  CUstream stream = nullptr;
  TBUF_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

Recycler::~Recycler() {
  const Current current(context_, std::nothrow);
  for (CUevent event : events_) driver().cuEventDestroy(event);
  for (CUstream stream : streams_) driver().cuStreamDestroy(stream);
}

CUevent Recycler::take_event() {
  CUevent event = take_last(mutex_, events_);
  if (event == nullptr) TBUF_CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  return event;
}

CUstream Recycler::take_stream() {
  CUstream stream = take_last(mutex_, streams_);
  return stream != nullptr ? stream : create_stream();
}

void Recycler::put_back(CUevent event) {
  const std::lock_guard lock(mutex_);
  events_.push_back(event);
}

void Recycler::put_back(CUstream stream) {
  const std::lock_guard lock(mutex_);
  streams_.push_back(stream);
}

CallStream::CallStream(const Context& context, Recycler& recycler, void* callers_stream)
    : current_(context),
      recycler_(recycler),
      borrowed_(callers_stream == nullptr),
      stream_(borrowed_ ? recycler.take_stream()
                        : static_cast<StreamState*>(callers_stream)->handle) {}

CallStream::~CallStream() {
  // A call that failed half way leaves nothing running, since its caller may now free the memory.
  if (!finished_) driver().cuStreamSynchronize(stream_);
  if (borrowed_) recycler_.put_back(stream_);
}

void CallStream::finish() {
  if (borrowed_) TBUF_CU(cuStreamSynchronize, stream_);
  finished_ = true;
}

}  // namespace tbuf::cuda
