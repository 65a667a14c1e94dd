// A strict double of NVIDIA's driver, libcuda.so.1, written from the documentation in cuda.h.
//
// - Queued work runs as late as it may: when something waits for it, or has polled for a while.
// - A call that waits for a stream which waits for a word of memory blocks, as others go on.
// - Device addresses fault on the host. Fresh memory holds 0xCD.
// - Kernels are the real ones compiled for the host, and each access is checked.
// - Misuse is reported and aborts: a wrong context, a bad free or handle, memory used outside its
//   stream-ordered life, and objects that outlive their context's users. Modules, and one reference
//   to their context, may stay until the process ends.
// - Where cuda.h leaves a choice, such as how far a pointer's range reaches, it takes the worst.
//
// Any program runs on it through defs.bzl, with CUDA_DOUBLE=integrated for a Jetson-like machine.
// A test that links it can also steer it from here. It is no evidence about hardware or speed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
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
  bool records_contexts = true;  ///< Whether cuCtxRecordEvent is, as from CUDA 12.5.
  int max_pitch = INT32_MAX;
  std::size_t memory = std::size_t{1} << 31;  ///< Of each GPU.
  std::size_t pool_limit = SIZE_MAX;          ///< What a pool's `maxSize` of 0 stands for.
  int driver_version = CUDA_VERSION;
  bool imports_dma_bufs = false;  ///< As on Jetson Thor. Here a memfd stands in for one.
};

/// Nothing may be alive. The modules that were left go with the old machine.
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
/// "bytes copied", "pageable copies", "pool growths", "compilations of PTX", "direct peer copies"
/// and "peer copies through the host".
std::uint64_t count(std::string_view what);

/// A launch whose turn has come.
struct Launch {
  using OnAccess = std::function<void(CUdeviceptr address, std::span<const std::byte> bytes)>;

  std::string_view kernel;
  std::span<const std::byte> arguments;
  unsigned blocks;
  /// Runs one block, and shows the memory of each access just before that happens.
  std::function<void(unsigned block, const OnAccess& on_access)> run_block;
};

/// From now on a launch runs only the blocks that `runner` does. That must not call the driver.
void run_launches_with(std::function<void(const Launch&)> runner);

/// Stands for cuMemAddressReserve, and a cuMemMap of each piece, which is an offset and a size.
/// cuMemFree ends it all.
CUdeviceptr reserve_and_map(std::size_t size,
                            const std::vector<std::pair<std::size_t, std::size_t>>& pieces);

/// Allocations, streams, events, pools, imports and references to contexts.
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
