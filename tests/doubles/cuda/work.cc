// Copies, modules and kernels.
#include <cstring>

#include "backends/cuda/kernels/kernel.h"
#include "tests/doubles/cuda/state.h"

using namespace cuda_double;
using Kind = Allocation::Kind;

namespace {

struct Kernel {
  std::size_t argument_size;
  tbuf::cuda::emulation::Entry entry;
};

using Kernels = std::map<std::string, Kernel>;

Kernels& kernels() {
  static auto* const all = new Kernels;
  return *all;
}

/// A CUfunction.
struct Function {
  CUmodule module;
  Kernels::iterator kernel;
};

/// The GPU that a kernel is running on, and the allocations that it has lately been allowed.
struct Running {
  struct Range {
    CUdeviceptr base;
    std::size_t size;
    std::byte* bytes;
  };

  const Gpu* gpu;
  Range recent[4];
  unsigned oldest;
} running;

/// What queued work finds at an address when its turn comes.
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
  if (!memory.is_on_gpu() || memory.gpu == &gpu) return memory.kind != Kind::registered;
  return memory.pool ? memory.pool->open_to.contains(gpu.ordinal)
                     : gpu.reaches.contains(memory.gpu);
}

/// One end of a copy, when it is queued. Null for pageable memory.
const Allocation* end_of_copy(State& all, CUdeviceptr address, std::size_t size) {
  const auto found = all.find(address);
  if (found == all.allocations.end()) {
    require(address != 0 && address >> 48 == 0, CUDA_ERROR_INVALID_VALUE, Hex{address},
            " is not allocated");
    return nullptr;
  }
  require(!found->second.freed && size <= found->second.size - (address - found->first),
          CUDA_ERROR_INVALID_VALUE, size, " bytes at ", Hex{address},
          " are freed or out of bounds");
  return &found->second;
}

void queue_copy(Stream& stream, CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  require(to + size <= from || from + size <= to, CUDA_ERROR_INVALID_VALUE, "the ranges overlap");
  stream.work.emplace_back([=, gpu = stream.gpu] {
    check_alive(*gpu);
    std::memcpy(bytes_in_turn(to, size), bytes_in_turn(from, size), size);
  });
}

}  // namespace

bool tbuf::cuda::emulation::add_kernel(const char* name, std::size_t argument_size,
                                       Entry entry) noexcept {
  return kernels().emplace(name, Kernel{argument_size, entry}).second;
}

void* tbuf::cuda::emulation::reach(Address address, std::size_t size, std::size_t alignment) {
  require((address & (alignment - 1)) == 0, CUDA_ERROR_MISALIGNED_ADDRESS, Hex{address},
          " is not a multiple of ", alignment);
  for (const Running::Range& range : running.recent) {
    const std::size_t offset = address - range.base;
    if (offset < range.size && size <= range.size - offset) return range.bytes + offset;
  }
  const auto& [base, memory] = *in_turn(address, size);
  require(reaches(*running.gpu, memory), CUDA_ERROR_ILLEGAL_ADDRESS, "GPU ", running.gpu->ordinal,
          " cannot reach ", Hex{address});
  running.recent[running.oldest++ % std::size(running.recent)] = {base, memory.size, memory.bytes};
  return memory.bytes + (address - base);
}

// ---- Copies ----

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, std::size_t ByteCount, CUstream hStream) {
  return call(__func__, [&](State& all) {
    const Gpu& gpu = all.working();
    Stream& stream = *all.stream(hStream);
    const Allocation* const to = end_of_copy(all, dst, ByteCount);
    const Allocation* const from = end_of_copy(all, src, ByteCount);
    for (const Allocation* end : {to, from}) {
      require(end == nullptr || !end->is_on_gpu() || end->gpu == &gpu, CUDA_ERROR_INVALID_VALUE,
              "memory of another GPU needs cuMemcpyPeerAsync");
    }
    all.counts["bytes copied"] += ByteCount;
    if (to != nullptr && from != nullptr) return queue_copy(stream, dst, src, ByteCount);

    // With pageable memory the call may wait for the stream, so here it does.
    ++all.counts["pageable copies"];
    stream.run_until(stream.queued());
    all.working();
    std::memcpy(to != nullptr ? bytes_in_turn(dst, ByteCount) : reinterpret_cast<void*>(dst),
                from != nullptr ? bytes_in_turn(src, ByteCount) : reinterpret_cast<void*>(src),
                ByteCount);
  });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr dstDevice, CUcontext dstContext, CUdeviceptr srcDevice,
                           CUcontext srcContext, std::size_t ByteCount, CUstream hStream) {
  return call(__func__, [&](State& all) {
    all.working();
    const auto end = [&](CUdeviceptr address, CUcontext context) -> const Allocation& {
      const Allocation* const memory = end_of_copy(all, address, ByteCount);
      require(memory != nullptr && (!memory->is_on_gpu() || memory->gpu == &all.gpu(context)),
              CUDA_ERROR_INVALID_VALUE, Hex{address}, " is not of the context given for it");
      check_alive(all.gpu(context));
      return *memory;
    };
    const Allocation& to = end(dstDevice, dstContext);
    const Allocation& from = end(srcDevice, srcContext);
    const bool direct = reaches(*to.gpu, from) && reaches(*from.gpu, to);
    ++all.counts[direct ? "direct peer copies" : "peer copies through the host"];
    all.counts["bytes copied"] += ByteCount;
    queue_copy(*all.stream(hStream), dstDevice, srcDevice, ByteCount);
  });
}

// ---- Kernels ----

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call(__func__, [&](State& all) {
    constexpr std::uint32_t fatbin_magic = 0xBA55ED50;
    require(std::memcmp(image, &fatbin_magic, 4) == 0, CUDA_ERROR_INVALID_IMAGE,
            "that is no fatbin");
    *module = all.modules.add({&all.working()});
  });
}

CUresult cuModuleUnload(CUmodule hmod) {
  const auto unload = [&](State& all) {
    require(all.modules.at(hmod)->gpu == &all.current(), CUDA_ERROR_INVALID_CONTEXT,
            "the module is of another context");
    all.modules.remove(hmod);
    all.working();
  };
  return call(__func__, unload, Effect::releases);
}

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule hmod, const char* name) {
  return call(__func__, [&](State& all) {
    static auto* const functions = new std::deque<Function>;
    check_alive(*all.modules.at(hmod)->gpu);
    const auto kernel = kernels().find(name);
    require(kernel != kernels().end(), CUDA_ERROR_NOT_FOUND, name,
            " is not linked into the double");
    *hfunc = reinterpret_cast<CUfunction>(&functions->emplace_back(hmod, kernel));
  });
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void** kernelParams,
                        void** extra) {
  return call(__func__, [&](State& all) {
    const Gpu* const gpu = &all.working();
    const Function function = *reinterpret_cast<Function*>(f);
    const auto& [name, kernel] = *function.kernel;
    require(all.modules.at(function.module)->gpu == gpu, CUDA_ERROR_INVALID_HANDLE,
            "the kernel is of another context");
    require(gridDimX >= 1 && gridDimX <= INT32_MAX && gridDimY == 1 && gridDimZ == 1 &&
                blockDimX == tbuf::cuda::block_threads && blockDimY == 1 && blockDimZ == 1 &&
                sharedMemBytes == 0 && extra == nullptr && kernel.argument_size <= 4096,
            CUDA_ERROR_INVALID_VALUE, "the launch does not fit kernel.h");
    ++all.counts[name];
    std::vector<std::max_align_t> arguments(kernel.argument_size / sizeof(std::max_align_t) + 1);
    std::memcpy(arguments.data(), kernelParams[0], kernel.argument_size);
    all.stream(hStream)->work.emplace_back([=, &all] {
      check_alive(*gpu);
      require(all.modules.objects.contains(function.module), CUDA_ERROR_LAUNCH_FAILED,
              "a kernel's module was unloaded before it ran");
      running = {gpu};
      for (unsigned block = gridDimX; block-- > 0;)
        function.kernel->second.entry(arguments.data(), block);
    });
  });
}
