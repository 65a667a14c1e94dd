#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "backends/cuda/context.h"
#include "backends/cuda/heaps.h"

namespace tbuf::cuda {

/// The last few tables that one stream's kernels have looked up, so that a loop sends each only
/// once. A new one overwrites the one that has lain unused the longest, in the stream's order.
class KeptTables {
 public:
  KeptTables(DeviceHeap& heap, CUstream stream) : heap_(heap), stream_(stream) {}
  KeptTables(const KeptTables&) = delete;
  KeptTables& operator=(const KeptTables&) = delete;
  ~KeptTables() { clear(); }

  /// The address of a table with these bytes. If there is none, `send(address)` must queue them.
  CUdeviceptr find_or_send(std::span<const std::byte> bytes,
                           const std::function<void(CUdeviceptr)>& send);
  void clear() noexcept;

 private:
  static constexpr std::size_t most_kept = 8;

  struct Table {
    DeviceBlock block;
    std::vector<std::byte> bytes;
  };

  DeviceHeap& heap_;
  CUstream stream_;
  std::list<Table> tables_;  // The one that was used last comes first.
};

/// What the core holds as a stream. The handle alone would not do, as the default stream's is null.
struct StreamState {
  /// Makes a stream, unless it is to use the application's. The context must be current.
  StreamState(const Context& context, DeviceHeap& heap, std::optional<CUstream> adopted = {});
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;
  ~StreamState();

  const Context& context;
  const bool owned;
  CUstream handle;
  std::mutex mutex;  ///< It guards what follows.
  KeptTables tables;
  /// Once the stream has been held, this completes when it has passed its latest hold.
  CUevent past_holds = nullptr;
};

/// Keeps a context's idle events and streams, which cost more to make than to use.
class Recycler {
 public:
  Recycler(const Context& context, DeviceHeap& heap) : context_(context), heap_(heap) {}
  Recycler(const Recycler&) = delete;
  Recycler& operator=(const Recycler&) = delete;
  ~Recycler();

  // Taking needs the context to be current.
  CUevent take_event();
  std::unique_ptr<StreamState> take_stream();
  /// It need not be complete: recording it again does not affect the streams that wait for it.
  void put_back(CUevent event);
  void put_back(std::unique_ptr<StreamState> stream);

 private:
  const Context& context_;
  DeviceHeap& heap_;
  std::mutex mutex_;
  std::vector<CUevent> events_;
  std::vector<std::unique_ptr<StreamState>> streams_;
};

/// Where one call queues its work: on the caller's stream or, with none, on an idle one that the
/// call has to itself, so that waiting for it waits for nobody else. Makes the context current.
class CallStream {
 public:
  CallStream(const Context& context, Recycler& recycler, void* callers_stream);
  CallStream(const CallStream&) = delete;
  CallStream& operator=(const CallStream&) = delete;
  ~CallStream();

  StreamState& state() const { return state_; }

  /// Waits for the work, unless it is on the caller's stream.
  void finish();

 private:
  Current current_;
  Recycler& recycler_;
  std::unique_ptr<StreamState> borrowed_;
  StreamState& state_;
  bool finished_ = false;
};

}  // namespace tbuf::cuda
