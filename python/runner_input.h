#pragma once

#include "python/binding.h"

namespace tbuf::python {

/// One of a runner's inputs or outputs. The GIL guards it.
struct RunnerPort {
  explicit RunnerPort(const TensorDesc& desc) : declared(desc), name(nb::cast(desc.get_name())) {}

  TensorDesc declared;
  nb::object name;
  std::optional<TensorDesc> last_array{};  ///< The next one is likely to be described the same.
  std::uint64_t bytes_copied = 0;          ///< These could not be shared with the caller's arrays.
};

/// What a caller gave for an input, as a buffer for the length of one job. Make and destroy it with
/// the GIL held.
class RunnerInput {
 public:
  RunnerInput() = default;
  RunnerInput(const RunnerInput&) = delete;
  RunnerInput& operator=(const RunnerInput&) = delete;
  ~RunnerInput();

  /// Shares the array's memory if it can, and otherwise copies and counts that.
  void take(nb::handle array, RunnerPort& port);

  /// Null until that has been called.
  TensorBuffer* buffer() const { return borrowed_ ? borrowed_.get() : held_.buffer().get(); }

 private:
  bool borrow(nb::handle array, RunnerPort& port);

  Tensor held_;
  Py_buffer view_{};
  std::unique_ptr<TensorBuffer> borrowed_;
};

}  // namespace tbuf::python
