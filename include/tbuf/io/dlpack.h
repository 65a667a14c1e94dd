// Sharing memory with other frameworks, with no copy. In a library that was built without DLPack's
// header, these throw `unsupported`.
#pragma once

#include <memory>
#include <optional>

#include "tbuf/buffer/tensor_buffer.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace tbuf {

struct DLPackImport {
  /// Where the memory is. Needed for kDLExtDev; CPU and CUDA tensors say so themselves.
  std::optional<Device> device{};
  /// The stream in whose order the producer makes the values ready. Without one they are ready now.
  std::optional<Stream> stream{};
};

/// Takes the tensor over, and calls its deleter exactly once: when the buffer, its views and their
/// work are gone, or at once if it throws. Keeps its strides, its offset and its read-only flag.
TBUF_API std::unique_ptr<TensorBuffer> from_dlpack(DLManagedTensorVersioned* tensor,
                                                   const DLPackImport& options = {});
TBUF_API std::unique_ptr<TensorBuffer> from_dlpack(DLManagedTensor* tensor,
                                                   const DLPackImport& options = {});

/// The result keeps owned memory alive until its deleter is called. Host memory is kDLCPU, and
/// CUDA's is kDLCUDA. Other `shared` memory that is cached is synced, and goes as its mapping:
/// kDLCPU and read-only. The rest is kDLExtDev. DLPack has no layout or quantisation.
///
/// The work that the library queued on the buffer comes before all that is later queued on
/// `consumer`, and nothing blocks. With no stream, this waits for that work.
[[nodiscard]] TBUF_API DLManagedTensorVersioned* to_dlpack(
    TensorBuffer& buffer, const std::optional<Stream>& consumer = {});

/// For a consumer from before DLPack 1.0. It cannot say read-only, so it refuses such a buffer.
[[nodiscard]] TBUF_API DLManagedTensor* to_legacy_dlpack(
    TensorBuffer& buffer, const std::optional<Stream>& consumer = {});

}  // namespace tbuf
