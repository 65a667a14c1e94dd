// Memory that is imported from a file descriptor.
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/doubles/cuda/state.h"

using namespace cuda_double;

CUresult cuImportExternalMemory(CUexternalMemory* extMem_out,
                                const CUDA_EXTERNAL_MEMORY_HANDLE_DESC* memHandleDesc) {
  return call(__func__, [&, object = *memHandleDesc](State& all) {
    constexpr int dma_buf = 9;  // Only CUDA 13 has a name for it.
    Gpu& gpu = all.working();
    const bool is_dma_buf = static_cast<int>(object.type) == dma_buf;
    require(is_dma_buf || object.type == CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD,
            CUDA_ERROR_INVALID_VALUE, "the double lacks that type of handle");
    require(!is_dma_buf || object.flags == 0, CUDA_ERROR_INVALID_VALUE, "a dma-buf has no flags");
    if (is_dma_buf && !all.machine.imports_dma_bufs) throw Refusal{CUDA_ERROR_NOT_SUPPORTED};
    struct stat file{};
    if (fstat(object.handle.fd, &file) != 0 || object.size == 0 ||
        std::cmp_greater(object.size, file.st_size)) {
      throw Refusal{CUDA_ERROR_INVALID_VALUE};
    }
    *extMem_out = all.externals.add({&gpu, object.handle.fd, object.size});
  });
}

CUresult cuExternalMemoryGetMappedBuffer(CUdeviceptr* devPtr, CUexternalMemory extMem,
                                         const CUDA_EXTERNAL_MEMORY_BUFFER_DESC* bufferDesc) {
  return call(__func__, [&, part = *bufferDesc](State& all) {
    Gpu& gpu = all.working();
    const External& object = *all.externals.at(extMem);
    require(part.flags == 0 && part.offset % sysconf(_SC_PAGESIZE) == 0 &&
                part.offset + part.size <= object.size,
            CUDA_ERROR_INVALID_VALUE, "the buffer is not aligned, or does not lie in its object");
    void* const bytes = mmap(nullptr, part.size, PROT_READ | PROT_WRITE, MAP_SHARED,
                             object.descriptor, static_cast<off_t>(part.offset));
    require(bytes != MAP_FAILED, CUDA_ERROR_UNKNOWN, "the driver's descriptor was closed");
    *devPtr = fresh_address(part.size);
    all.allocations.emplace(*devPtr, Allocation{Allocation::Kind::external, &gpu, part.size,
                                                static_cast<std::byte*>(bytes)});
  });
}

CUresult cuDestroyExternalMemory(CUexternalMemory extMem) {
  const auto destroy = [&](State& all) {
    require(close(all.externals.remove(extMem)->descriptor) == 0, CUDA_ERROR_UNKNOWN,
            "the driver's descriptor was closed");
  };
  return call(__func__, destroy, Effect::releases);
}
