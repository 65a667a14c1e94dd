#pragma once

#include <vector>

#include "benchmarks/gate.h"
#include "benchmarks/race.h"

namespace tbuf::bench {

/// Streams that are each given a pile of small copies, between buffers of their own.
class Backlog {
 public:
  Backlog(const Device& device, int stream_count) : gate_(device) {
    const TensorDesc desc("piece", {256}, DType::uint8);
    for (int i = 0; i < stream_count; ++i) {
      queues_.push_back({Stream(device), TensorBuffer::create(desc, device, MemoryKind::device),
                         TensorBuffer::create(desc, device, MemoryKind::device)});
      queues_.back().from->fill(7);
    }
  }
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  ~Backlog() { gate_.open(); }

  /// Queues this many copies on each stream, none of which runs before `drain`.
  void pile_up(int count) {
    for (const auto& [stream, from, to] : queues_) {
      gate_.hold(stream);
      for (int i = 0; i < count; ++i)
        TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, stream);
    }
  }

  void drain() {
    gate_.open();
    for (const Queue& queue : queues_) queue.stream.synchronize();
    require(queues_.back().to->read<std::uint8_t>()[255] == 7, "the queued copies have run");
  }

 private:
  struct Queue {
    Stream stream;
    std::unique_ptr<TensorBuffer> from;
    std::unique_ptr<TensorBuffer> to;
  };

  Gate gate_;
  std::vector<Queue> queues_;
};

}  // namespace tbuf::bench
