// All that the double knows, behind one lock.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "tbuf/abi/failure.h"
#include "tests/doubles/cuda/control.h"

namespace cuda_double {

using tbuf::plugin::concat;
using tbuf::plugin::Hex;

/// Thrown to return an error that a correct program can meet.
struct Refusal {
  CUresult result;
};

/// Thrown to return an error that only a faulty program meets.
struct Misuse {
  CUresult result;
  std::string what;
};

template <class... Parts>
void require(bool condition, CUresult result, const Parts&... parts) {
  if (!condition) throw Misuse{result, concat(parts...)};
}

struct Stream;

/// Its address is also its primary context.
struct Gpu {
  int ordinal = 0;
  int references = 0;
  unsigned long long context_id = 0;
  CUresult lost = CUDA_SUCCESS;
  std::size_t bytes_in_use = 0;
  std::set<const Gpu*> reaches;  // Through cuCtxEnablePeerAccess.
  std::shared_ptr<Stream> default_stream;
};

struct Stream : std::enable_shared_from_this<Stream> {
  explicit Stream(Gpu* gpu) : gpu(gpu) {}

  Gpu* gpu;
  std::deque<std::function<void()>> work;
  std::uint64_t finished = 0;
  bool held = false;

  std::uint64_t queued() const { return finished + work.size(); }
  /// Does the work, until `count` pieces have ever been done. While a word of memory holds the
  /// stream up, it lets go of the lock, so the caller must not keep what others may destroy.
  void run_until(std::uint64_t count);
  /// Whether that would have to wait for a held stream, or for a word of memory.
  bool is_held_before(std::uint64_t count) const;

  /// What must happen before the piece at `position` may run.
  struct Wait {
    std::uint64_t position;
    std::shared_ptr<Stream> other;  ///< It must have done `count` pieces, unless it is null.
    std::uint64_t count;
    std::function<bool()> is_word_ready;
  };
  void queue_wait(Wait wait);
  std::deque<Wait> waits;
};

struct Event {
  Gpu* gpu;
  std::shared_ptr<Stream> stream;  // Null until it is recorded.
  std::uint64_t position = 0;
  int polls = 0;
  std::uint64_t queued_at_first_poll = 0;
};

struct Pool {
  Gpu* gpu;
  std::set<int> open_to;
  std::size_t live = 0;
  std::size_t spare = 0;  // Freed, and not yet given back.
  std::uint64_t release_threshold = 0;
};

struct Module {
  Gpu* gpu;
};

struct External {
  Gpu* gpu;
  int descriptor;
  std::size_t size;
};

struct Allocation {
  // A mapping is the device's address for a registered one.
  enum class Kind { device, pooled, external, pinned, registered, mapping };

  Kind kind;
  Gpu* gpu;
  std::size_t size;
  std::byte* bytes;
  std::shared_ptr<Pool> pool = nullptr;
  CUdeviceptr mapped_at = 0;
  bool usable = true;  // False until its stream has reached the allocation.
  bool freed = false;  // Its stream has yet to reach the free.
  std::map<std::size_t, std::size_t> pieces{};  // If it is a reserved range: what is mapped.

  bool is_on_gpu() const { return kind <= Kind::external; }
};

/// Handles are numbers that are never used twice, so a stale one is always noticed.
template <class Handle, class Object>
struct Handles {
  Handle add(Object object) {
    const auto handle = reinterpret_cast<Handle>(next += 0x100);
    objects.emplace(handle, std::make_shared<Object>(std::move(object)));
    return handle;
  }

  const std::shared_ptr<Object>& at(Handle handle) const {
    const auto found = objects.find(handle);
    require(found != objects.end(), CUDA_ERROR_INVALID_HANDLE, "the handle ",
            Hex{reinterpret_cast<std::uintptr_t>(handle)}, " is not alive");
    return found->second;
  }

  std::shared_ptr<Object> remove(Handle handle) {
    std::shared_ptr<Object> object = at(handle);
    objects.erase(handle);
    return object;
  }

  std::uintptr_t next = 0x5000;
  std::map<Handle, std::shared_ptr<Object>> objects;
};

struct State {
  using Allocations = std::map<CUdeviceptr, Allocation>;

  State();

  Gpu& gpu(int ordinal);
  Gpu& gpu(CUcontext context);
  /// The calling thread's, whether or not it is lost.
  Gpu& current();
  /// The same, and throws if it is lost.
  Gpu& working();
  /// A stream of the current context.
  const std::shared_ptr<Stream>& stream(CUstream handle);
  /// As the calls do that wait for the whole GPU.
  void run_all(Gpu& gpu);
  /// Each stream of the GPU, and how much has been queued on it.
  std::vector<std::pair<std::shared_ptr<Stream>, std::uint64_t>> stream_ends(const Gpu& gpu) const;
  /// As any synchronisation does, has the pools give back what is past their thresholds.
  void shrink_pools();
  bool has_modules(const Gpu& gpu) const;
  /// Destroys all that the context has but its modules, and returns how many objects that was.
  std::size_t clear(Gpu& gpu);

  /// The allocation that holds `address`, or `allocations.end()`.
  Allocations::iterator find(CUdeviceptr address);
  void erase(Allocations::iterator allocation);
  void report(const std::string& misuse);

  std::mutex mutex;
  Machine machine;
  int process = 0;  // The one that called cuInit.
  bool exiting = false;
  std::deque<Gpu> gpus;
  Allocations allocations;
  Handles<CUstream, Stream> streams;
  std::vector<std::shared_ptr<Stream>> destroyed_streams;  // With work left.
  Handles<CUevent, Event> events;
  Handles<CUmemoryPool, Pool> pools;
  Handles<CUmodule, Module> modules;
  Handles<CUexternalMemory, External> externals;
  std::map<CUdeviceptr, std::size_t> freed_to_pools;
  std::map<std::string, std::uint64_t, std::less<>> counts;
  std::vector<std::string>* expected_misuse = nullptr;

  struct Failure {
    std::string function;
    CUresult result = CUDA_SUCCESS;
    int skipped = 0;
    bool happened = false;
  } failure;
};

State& state();

/// The calling thread's stack of contexts.
struct ContextStack {
  Gpu* entries[32];
  int depth;
};
ContextStack& context_stack();

inline void check_alive(const Gpu& gpu) {
  if (gpu.lost != CUDA_SUCCESS) throw Refusal{gpu.lost};
}

/// No host can dereference these, none is used twice, and no two ranges touch.
CUdeviceptr fresh_address(std::size_t size);

/// What queued work finds at an address when its turn comes.
State::Allocations::iterator in_turn(CUdeviceptr address, std::size_t size);
std::byte* bytes_in_turn(CUdeviceptr address, std::size_t size);

/// Whether the GPU's kernels can use that memory at its address.
bool reaches(const Gpu& gpu, const Allocation& memory);

enum class Effect { ordinary, releases };

/// The frame of every driver function: the lock, counting, made failures and misuse.
CUresult call(std::string_view function, const std::function<void(State&)>& body,
              Effect effect = Effect::ordinary);

}  // namespace cuda_double
