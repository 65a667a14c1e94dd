#pragma once

#include <mutex>
#include <vector>

#include "backends/cuda/context.h"

namespace tbuf::cuda {

class DeviceHeap;

/// What the core holds as a stream. The handle alone would not do, as the default stream's is null.
struct StreamState {
  CUstream handle;
  bool owned;
  /// Serves its allocations, also those of another device that is open on the same GPU.
  DeviceHeap* heap;
  std::mutex mutex;  ///< It guards what follows.
  /// Once the stream has been held, this completes when it has passed its latest hold.
  CUevent past_holds = nullptr;
};

/// Makes a stream that neither waits for the default stream nor holds it up.
CUstream create_stream();

/// Keeps a context's idle events and streams, which cost more to make than to use.
class Recycler {
 public:
  explicit Recycler(const Context& context) : context_(context) {}
  Recycler(const Recycler&) = delete;
  Recycler& operator=(const Recycler&) = delete;
  ~Recycler();

  // Taking needs the context to be current.
  CUevent take_event();
  CUstream take_stream();
  /// It need not be complete: recording it again does not affect the streams that wait for it.
  void put_back(CUevent event);
  void put_back(CUstream stream);

 private:
  const Context& context_;
  std::mutex mutex_;
  std::vector<CUevent> events_;
  std::vector<CUstream> streams_;
};

/// Where one call queues its work: on the caller's stream or, with none, on an idle one that the
/// call has to itself, so that waiting for it waits for nobody else. Makes the context current.
class CallStream {
 public:
  CallStream(const Context& context, Recycler& recycler, void* callers_stream);
  CallStream(const CallStream&) = delete;
  CallStream& operator=(const CallStream&) = delete;
  ~CallStream();

  CUstream stream() const { return stream_; }

  /// Waits for the work, unless it is on the caller's stream.
  void finish();

 private:
  Current current_;
  Recycler& recycler_;
  bool borrowed_;
  bool finished_ = false;
  CUstream stream_;
};

}  // namespace tbuf::cuda
