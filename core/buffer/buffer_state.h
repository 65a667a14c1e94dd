#pragma once

#include <mutex>

#include "core/memory/placement.h"
#include "tbuf/buffer/tensor_buffer.h"

namespace tbuf::detail {

/// What lies behind a TensorBuffer.
struct BufferState {
  /// One of the library's own buffers.
  static std::unique_ptr<TensorBuffer> make_buffer(Placement placement);

  static BufferState& of(const TensorBuffer& buffer) { return buffer.state_; }

  /// Where a buffer lies, for a call that is about to use it. Throws if it is null, or if a scope
  /// left an error. `role` names it in the first case.
  static const Placement& use(TensorBuffer* buffer, const char* role = "the buffer");

  /// The pieces are there from the first call on.
  const Placement& located() {
    if (subclass) [[unlikely]] {
      std::call_once(subclass->located, [this] { locate_subclass(); });
    }
    return placement;
  }

  /// An instance of a user's class, which has no pieces until it is asked for them.
  struct Subclass {
    TensorBuffer& buffer;
    TensorBuffer::location_t location;
    AddressSpace space;
    std::once_flag located{};
  };

  Placement placement;
  std::unique_ptr<Subclass> subclass{};
  WorkRef sizing_job{};  ///< Queued work that gives it another placement as it runs.

 private:
  class OwnBuffer;
  class SubclassMemory;

  void locate_subclass();
  void await_size() const;
};

/// Throws `out_of_range` unless `count` units from `first` lie within `total`.
void check_range(const TensorDesc& desc, const char* action, std::uint64_t first,
                 std::uint64_t count, std::uint64_t total, const char* unit = "bytes");

}  // namespace tbuf::detail
