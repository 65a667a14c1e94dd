#include "backends/cuda/external_memory.h"

#include <sys/stat.h>

namespace tbuf::cuda {
namespace {

// This is CU_EXTERNAL_MEMORY_HANDLE_TYPE_DMABUF_FD, which toolkits before 13.0 lack.
constexpr auto dma_buf_type = static_cast<CUexternalMemoryHandleType>(9);

}  // namespace

ExternalMemory::ExternalMemory(const Context& context, CUexternalMemoryHandleType type,
                               posix::Descriptor file, std::uint64_t size)
    : context_(context) {
  const Current current(context_);
  const CUDA_EXTERNAL_MEMORY_HANDLE_DESC object{
      .type = type, .handle = {.fd = file.get()}, .size = size};
  const CUresult result = driver().cuImportExternalMemory(&handle_, &object);
  if (type == dma_buf_type &&
      (result == CUDA_ERROR_NOT_SUPPORTED || result == CUDA_ERROR_INVALID_VALUE)) {
    plugin::fail(ErrorCode::unsupported, "the driver refuses the dma-buf with ", describe(result),
                 ", and takes one only on Jetson Thor and later; on Orin go through an EGLImage, ",
                 "and elsewhere import it on phys:dmabuf and copy");
  }
  check(result, "importing the descriptor");
  file.release();  // The driver owns it once it has succeeded.
  const CUDA_EXTERNAL_MEMORY_BUFFER_DESC whole{.size = size};
  if (const CUresult failure =
          driver().cuExternalMemoryGetMappedBuffer(&address_, handle_, &whole)) {
    driver().cuDestroyExternalMemory(handle_);
    raise(failure, "mapping the descriptor");
  }
}

ExternalMemory::~ExternalMemory() {
  const Current current(context_, std::nothrow);
  driver().cuMemFree(address_);
  driver().cuDestroyExternalMemory(handle_);
}

std::shared_ptr<ExternalMemory> DmaBufMappings::map(posix::Descriptor file,
                                                    const tbuf_handle& handle, std::uint64_t size) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || status.st_size == 0) {
    plugin::fail(ErrorCode::invalid_argument, "descriptor ", handle.value, " is not a dma-buf");
  }
  posix::require_room(handle, size, status.st_size);
  const std::lock_guard lock(mutex_);
  std::erase_if(by_inode_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<ExternalMemory>& known = by_inode_[{status.st_dev, status.st_ino}];
  std::shared_ptr<ExternalMemory> mapping = known.lock();
  if (!mapping) {
    known = mapping =
        std::make_shared<ExternalMemory>(context_, dma_buf_type, std::move(file), status.st_size);
  }
  return mapping;
}

}  // namespace tbuf::cuda
