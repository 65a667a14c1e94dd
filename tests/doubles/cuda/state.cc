#include "tests/doubles/cuda/state.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

namespace cuda_double {

// ---- Streams ----

void Stream::run_until(std::uint64_t count) {
  if (held && finished < count) state().report("something waits for a stream that is held");
  const std::shared_ptr<Stream> kept = shared_from_this();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (finished < count) {
    if (!waits.empty() && waits.front().position == finished) {
      const Wait wait = waits.front();
      if (wait.other != nullptr && wait.other->finished < wait.count) {
        wait.other->run_until(wait.count);
        continue;
      }
      if (wait.other == nullptr && !wait.is_word_ready()) {
        if (std::chrono::steady_clock::now() > deadline) {
          gpu->lost = CUDA_ERROR_LAUNCH_TIMEOUT;
          state().report("a stream has waited a minute for a word that nothing writes");
        }
        state().mutex.unlock();
        std::this_thread::sleep_for(std::chrono::microseconds(100));
        state().mutex.lock();
        continue;
      }
      waits.pop_front();
    }
    const std::function<void()> piece = std::move(work.front());
    work.pop_front();
    ++finished;
    try {
      piece();
    } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): a lost GPU drops its work.
    } catch (const Misuse& fault) {
      gpu->lost = fault.result;
      state().report("on the GPU: " + fault.what);
    }
  }
}

bool Stream::is_held_before(std::uint64_t count) const {
  if (finished >= count) return false;
  return held || std::ranges::any_of(waits, [&](const Wait& wait) {
           if (wait.position >= count) return false;
           return wait.other ? wait.other->is_held_before(wait.count) : !wait.is_word_ready();
         });
}

void Stream::queue_wait(Wait wait) {
  wait.position = queued();
  waits.push_back(std::move(wait));
  work.emplace_back([] {});
}

// ---- The state ----

State::State() {
  const char* const variable = std::getenv("CUDA_DOUBLE");
  const std::string_view mode = variable != nullptr ? variable : "";
  if (mode == "integrated") {
    machine = {.gpus = 1, .integrated = true};
  } else if (mode == "no_pools") {
    machine.has_pools = false;
  } else if (mode == "no_gpu") {
    machine.gpus = 0;
  } else if (!mode.empty()) {
    report(concat("CUDA_DOUBLE is '", mode, "', not integrated, no_pools or no_gpu"));
  }
}

State& state() {
  static auto* const instance = new State;  // Programs call the driver from static destructors.
  return *instance;
}

ContextStack& context_stack() {
  thread_local ContextStack stack{};
  return stack;
}

Gpu& State::gpu(int ordinal) {
  require(ordinal >= 0 && ordinal < machine.gpus, CUDA_ERROR_INVALID_DEVICE, "there is no device ",
          ordinal);
  while (std::ssize(gpus) <= ordinal) gpus.push_back({.ordinal = static_cast<int>(gpus.size())});
  return gpus[ordinal];
}

Gpu& State::gpu(CUcontext context) {
  for (Gpu& each : gpus) {
    if (reinterpret_cast<CUcontext>(&each) == context && each.references > 0) return each;
  }
  throw Misuse{CUDA_ERROR_INVALID_CONTEXT, "the context is not alive"};
}

Gpu& State::current() {
  const ContextStack& stack = context_stack();
  require(stack.depth > 0, CUDA_ERROR_INVALID_CONTEXT, "no context is current");
  return gpu(reinterpret_cast<CUcontext>(stack.entries[stack.depth - 1]));
}

Gpu& State::working() {
  check_alive(current());
  return current();
}

const std::shared_ptr<Stream>& State::stream(CUstream handle) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return current().default_stream;
  const std::shared_ptr<Stream>& found = streams.at(handle);
  require(found->gpu == &current(), CUDA_ERROR_INVALID_HANDLE, "the stream is of GPU ",
          found->gpu->ordinal, ", and the current context of GPU ", current().ordinal);
  return found;
}

std::vector<std::pair<std::shared_ptr<Stream>, std::uint64_t>> State::stream_ends(
    const Gpu& gpu) const {
  std::vector<std::pair<std::shared_ptr<Stream>, std::uint64_t>> ends;
  const auto note = [&](const std::shared_ptr<Stream>& each) {
    if (each != nullptr && each->gpu == &gpu) ends.emplace_back(each, each->queued());
  };
  note(gpu.default_stream);
  for (const auto& [handle, each] : streams.objects) note(each);
  std::ranges::for_each(destroyed_streams, note);
  return ends;
}

// Other threads may queue more while this waits, and it does not wait for that.
void State::run_all(Gpu& gpu) {
  for (const auto& [each, end] : stream_ends(gpu)) each->run_until(end);
  std::erase_if(destroyed_streams, [](const auto& each) { return each->work.empty(); });
}

void State::shrink_pools() {
  for (const auto& [handle, pool] : pools.objects) {
    const std::uint64_t held = std::min(pool->live + pool->spare, pool->release_threshold);
    pool->spare = held - std::min(held, pool->live);
  }
}

bool State::has_modules(const Gpu& gpu) const {
  return std::ranges::any_of(modules.objects,
                             [&](const auto& entry) { return entry.second->gpu == &gpu; });
}

std::size_t State::clear(Gpu& gpu) {
  run_all(gpu);
  std::size_t left = 0;
  for (auto each = allocations.begin(); each != allocations.end();) {
    const auto here = each++;
    if (here->second.gpu != &gpu) continue;
    erase(here);
    ++left;
  }
  const auto is_here = [&](const auto& entry) { return entry.second->gpu == &gpu; };
  return left + std::erase_if(streams.objects, is_here) + std::erase_if(events.objects, is_here) +
         std::erase_if(pools.objects, is_here) + std::erase_if(externals.objects, is_here);
}

State::Allocations::iterator State::find(CUdeviceptr address) {
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin()) return allocations.end();
  --found;
  return address - found->first < found->second.size ? found : allocations.end();
}

void State::erase(Allocations::iterator allocation) {
  const Allocation& gone = allocation->second;
  if (gone.kind == Allocation::Kind::external) {
    munmap(gone.bytes, gone.size);
  } else if (gone.kind <= Allocation::Kind::pinned) {
    std::free(gone.bytes);
    if (gone.is_on_gpu()) gone.gpu->bytes_in_use -= gone.size;
  }
  if (gone.pool) {
    gone.pool->live -= gone.size;
    gone.pool->spare += gone.size;
  }
  allocations.erase(allocation);
}

void State::report(const std::string& misuse) {
  if (expected_misuse != nullptr) return expected_misuse->push_back(misuse);
  std::fprintf(stderr, "The CUDA driver's double found misuse: %s\n", misuse.c_str());
  std::abort();
}

CUdeviceptr fresh_address(std::size_t size) {
  static CUdeviceptr next = 0x00DE'0000'0000'0000;
  return std::exchange(next, next + (size / 512 + 2) * 512);
}

State::Allocations::iterator in_turn(CUdeviceptr address, std::size_t size) {
  const auto found = state().find(address);
  require(
      found != state().allocations.end() && size <= found->second.size - (address - found->first),
      CUDA_ERROR_ILLEGAL_ADDRESS, size, " bytes at ", Hex{address}, " are freed or out of bounds");
  require(found->second.usable, CUDA_ERROR_ILLEGAL_ADDRESS, Hex{address},
          " is used before its stream has allocated it");
  return found;
}

std::byte* bytes_in_turn(CUdeviceptr address, std::size_t size) {
  const auto found = in_turn(address, size);
  return found->second.bytes + (address - found->first);
}

bool reaches(const Gpu& gpu, const Allocation& memory) {
  if (!memory.is_on_gpu() || memory.gpu == &gpu) return memory.kind != Allocation::Kind::registered;
  return memory.pool ? memory.pool->open_to.contains(gpu.ordinal)
                     : gpu.reaches.contains(memory.gpu);
}

CUresult call(std::string_view function, const std::function<void(State&)>& body, Effect effect) {
  function = function.substr(0, function.find("_v"));
  State& all = state();
  const std::lock_guard lock(all.mutex);
  if (all.exiting) return CUDA_ERROR_DEINITIALIZED;
  // The driver does not survive a fork.
  const bool starts = function == "cuInit" && all.process == 0;
  if (all.process != getpid() && !starts) return CUDA_ERROR_NOT_INITIALIZED;
  ++all.counts[std::string(function)];

  CUresult made = CUDA_SUCCESS;
  State::Failure& failure = all.failure;
  const bool armed = failure.result != CUDA_SUCCESS && !failure.happened;
  if (armed && (failure.function.empty() || failure.function == function) &&
      failure.skipped-- == 0) {
    failure.happened = true;
    made = failure.result;
  }
  try {
    if (made == CUDA_SUCCESS || effect == Effect::releases) body(all);
    return made;
  } catch (const Refusal& refusal) {
    return refusal.result;
  } catch (const Misuse& misuse) {
    all.report(concat(function, ": ", misuse.what));
    return misuse.result;
  }
}

// ---- control.h ----

void set_machine(const Machine& machine) {
  const bool idle = live_objects() == 0;
  const std::lock_guard lock(state().mutex);
  if (!idle) state().report("set_machine: a context is alive");
  state().machine = machine;
  state().modules.objects.clear();
  for (Gpu& gpu : state().gpus) {
    state().run_all(gpu);
    gpu = {.ordinal = gpu.ordinal};
  }
}

void fail_call(std::string_view function, CUresult result, int skipped) {
  const std::lock_guard lock(state().mutex);
  state().failure = {std::string(function), result, skipped};
}

bool disarm() {
  const std::lock_guard lock(state().mutex);
  return std::exchange(state().failure, {}).happened;
}

void lose_gpu(int ordinal) {
  const std::lock_guard lock(state().mutex);
  state().gpu(ordinal).lost = CUDA_ERROR_ILLEGAL_ADDRESS;
}

void hold(CUstream stream, bool held) {
  const std::lock_guard lock(state().mutex);
  state().streams.at(stream)->held = held;
}

std::uint64_t count(std::string_view what) {
  const std::lock_guard lock(state().mutex);
  return state().counts[std::string(what)];
}

std::size_t live_objects() {
  State& all = state();
  const std::lock_guard lock(all.mutex);
  std::size_t live = all.allocations.size() + all.streams.objects.size() +
                     all.events.objects.size() + all.pools.objects.size() +
                     all.externals.objects.size();
  for (const Gpu& gpu : all.gpus) live += gpu.references - (all.has_modules(gpu) ? 1 : 0);
  return live;
}

std::size_t bytes_in_use(int ordinal) {
  const std::lock_guard lock(state().mutex);
  return state().gpu(ordinal).bytes_in_use;
}

ExpectMisuse::ExpectMisuse() {
  const std::lock_guard lock(state().mutex);
  state().expected_misuse = &reports;
}

ExpectMisuse::~ExpectMisuse() {
  const std::lock_guard lock(state().mutex);
  state().expected_misuse = nullptr;
}

}  // namespace cuda_double
