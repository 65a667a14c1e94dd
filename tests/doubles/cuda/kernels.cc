// Modules and kernels.
#include <cstring>

#include "backends/cuda/kernels/kernel.h"
#include "tests/doubles/cuda/state.h"

using namespace cuda_double;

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
  const Launch::OnAccess* on_access;
} running;

std::function<void(const Launch&)>& launch_runner() {
  static auto* const runner = new std::function<void(const Launch&)>;
  return *runner;
}

std::byte* host_view(CUdeviceptr address, std::size_t size) {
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

/// Looks through a fatbin for machine code that the GPU runs, and else for PTX that it can compile.
void require_code(const Machine& machine, const std::byte* fatbin) {
  const auto read = []<class Number>(const std::byte* at, Number number) {
    return std::memcpy(&number, at, sizeof number), number;
  };
  constexpr std::uint16_t ptx = 1;
  require(read(fatbin, 0U) == 0xBA55ED50, CUDA_ERROR_INVALID_IMAGE, "that is no fatbin");
  const int own = machine.compute_capability;
  bool has_ptx = false;
  const std::byte* entry = fatbin + read(fatbin + 6, std::uint16_t{});
  for (const std::byte* const end = entry + read(fatbin + 8, 0UL); entry < end;
       entry += read(entry + 4, 0U) + read(entry + 8, 0UL)) {
    const int built_for = read(entry + 28, 0);
    if (read(entry, std::uint16_t{}) == ptx) {
      has_ptx |= built_for <= own;
    } else if (built_for / 10 == own / 10 && built_for <= own) {
      return;
    }
  }
  if (!has_ptx) throw Refusal{CUDA_ERROR_NO_BINARY_FOR_GPU};
  if (machine.driver_version < CUDA_VERSION) throw Refusal{CUDA_ERROR_UNSUPPORTED_PTX_VERSION};
  ++state().counts["compilations of PTX"];
}

}  // namespace

bool tbuf::cuda::emulation::add_kernel(const char* name, std::size_t argument_size,
                                       Entry entry) noexcept {
  return kernels().emplace(name, Kernel{argument_size, entry}).second;
}

void* tbuf::cuda::emulation::reach(Address address, std::size_t size, std::size_t alignment) {
  require((address & (alignment - 1)) == 0, CUDA_ERROR_MISALIGNED_ADDRESS, Hex{address},
          " is not a multiple of ", alignment);
  std::byte* const bytes = host_view(address, size);
  if (running.on_access != nullptr) (*running.on_access)(address, {bytes, size});
  return bytes;
}

void cuda_double::run_launches_with(std::function<void(const Launch&)> runner) {
  launch_runner() = std::move(runner);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call(__func__, [&](State& all) {
    require_code(all.machine, static_cast<const std::byte*>(image));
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
      const Kernel& code = function.kernel->second;
      if (!launch_runner()) {
        for (unsigned block = gridDimX; block-- > 0;) code.entry(arguments.data(), block);
        return;
      }
      const auto run_block = [&](unsigned block, const Launch::OnAccess& on_access) {
        running.on_access = &on_access;
        code.entry(arguments.data(), block);
      };
      launch_runner()({function.kernel->first,
                       std::as_bytes(std::span(arguments)).first(code.argument_size), gridDimX,
                       run_block});
    });
  });
}
