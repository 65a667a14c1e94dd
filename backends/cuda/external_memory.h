// Memory that a file descriptor stands for, which the driver maps into the GPU's addresses.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "backends/cuda/context.h"
#include "backends/posix/descriptor.h"

namespace tbuf::cuda {

/// The first `size` bytes of an object, as one buffer. Its end may wait for the whole GPU.
class ExternalMemory {
 public:
  ExternalMemory(const Context& context, CUexternalMemoryHandleType type, posix::Descriptor file,
                 std::uint64_t size);
  ExternalMemory(const ExternalMemory&) = delete;
  ExternalMemory& operator=(const ExternalMemory&) = delete;
  ~ExternalMemory();

  CUdeviceptr address() const { return address_; }

 private:
  const Context& context_;
  CUexternalMemory handle_ = nullptr;
  CUdeviceptr address_ = 0;
};

/// Maps each dma-buf whole and once, for all its imports. cuda.h warns that a write through one
/// mapping need not be seen through another. Thread-safe.
class DmaBufMappings {
 public:
  explicit DmaBufMappings(const Context& context) : context_(context) {}

  /// `file` is a duplicate of the handle's descriptor, from whose offset `size` bytes must fit.
  std::shared_ptr<ExternalMemory> map(posix::Descriptor file, const tbuf_handle& handle,
                                      std::uint64_t size);

 private:
  const Context& context_;
  std::mutex mutex_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::weak_ptr<ExternalMemory>> by_inode_;
};

}  // namespace tbuf::cuda
