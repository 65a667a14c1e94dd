// A strict double of NVIDIA's driver, libcuda.so.1, written from the documentation in cuda.h.
//
// - Queued work runs as late as it may: when something waits for it, or has polled for a while.
// - A call that waits for a stream which waits for a word of memory blocks, as others go on.
// - Device addresses fault on the host. Fresh memory holds 0xCD.
// - Kernels are the real ones compiled for the host, and each access is checked.
// - Misuse is reported and aborts: a wrong context, a bad free or handle, memory used outside its
//   stream-ordered life, and objects that outlive their context.
//
// Any program runs on it through defs.bzl, with CUDA_DOUBLE=integrated for a Jetson-like machine.
// A test that links it can also steer it from here. It is no evidence about hardware or speed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

#include <cuda.h>

namespace cuda_double {

struct Machine {
  int gpus = 2;
  bool integrated = false;
  bool has_pools = true;
  bool has_peer_access = true;
  int compute_capability = 87;
  bool has_stream_waits = true;  ///< Whether cuStreamWaitValue32 is supported.
  int max_pitch = INT32_MAX;
  std::size_t memory = std::size_t{1} << 31;  ///< Of each GPU.
};

/// No context may be alive.
void set_machine(const Machine& machine);

/// Makes one later call return `result`: the next but `skipped` of `function`, or of any if that
/// is empty. A call that releases something still does.
void fail_call(std::string_view function, CUresult result, int skipped = 0);
/// Disarms `fail_call`, and tells whether the failure happened.
bool disarm();

/// As after a kernel's fault: queued work is dropped, and calls fail until the context is gone.
void lose_gpu(int ordinal);

/// A held stream is busy for as long as the test likes, so waiting for it counts as misuse.
void hold(CUstream stream, bool held);

/// How often a function was called, or a kernel launched. Besides: "copies" of any shape,
/// "bytes copied", "pageable copies", "direct peer copies" and "peer copies through the host".
std::uint64_t count(std::string_view what);

/// Allocations, streams, events, pools, modules and references to contexts.
std::size_t live_objects();
std::size_t bytes_in_use(int ordinal);

/// While one lives, misuse is collected and returns its error code, and does not abort.
class ExpectMisuse {
 public:
  ExpectMisuse();
  ExpectMisuse(const ExpectMisuse&) = delete;
  ExpectMisuse& operator=(const ExpectMisuse&) = delete;
  ~ExpectMisuse();

  std::vector<std::string> reports;
};

}  // namespace cuda_double

#pragma GCC visibility pop
