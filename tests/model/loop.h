// Inference loops on a BufferManager, written in the ways that people write them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/model/machine.h"

namespace tbuf::model {

struct LoopStep {
  enum class Call { write, upload, job, download, read, wait_event, wait_on_host };

  Call call;
  int line;   ///< Where it stands in the loop's source. Each round runs the same lines.
  int frame;  ///< The frame that it writes, or whose result it expects to read.
  int manager = 0;
  int stream = no_stream;  ///< It is 0 or 1, and a `wait_event` is for the other one.
};

struct Loop {
  std::vector<std::int64_t> sizes;  ///< Each stands for an input, and an output that is 1 more.
  bool uses_scopes = false;         ///< If not, the host goes through `get_host_buffer`.
  std::vector<LoopStep> steps;
};

/// Returns a loop that is right. It may prepare the next frame or read the last result early.
Loop generate_loop(std::uint32_t seed);

/// Whether a read gives the wrong frame when queued work runs at once, or as late as it can.
bool can_go_wrong(const Loop& loop);

/// Runs the loop on sim, and tells whether each read was right. Throws the library's first error.
bool execute(const Loop& loop, Machine& machine);

std::string to_string(const Loop& loop);

}  // namespace tbuf::model
