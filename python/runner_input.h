#pragma once

#include "python/binding.h"

namespace tbuf::python {

/// One of a runner's inputs or outputs. The GIL guards it.
struct RunnerPort {
  explicit RunnerPort(const TensorDesc& desc) : declared(desc), name(nb::cast(desc.get_name())) {}

  /// Describes a dense array of the declared dtype. Shapes recur, so it remembers many.
  const TensorDesc& describe(std::span<const Py_ssize_t> shape);

  TensorDesc declared;
  nb::object name;
  std::vector<std::optional<TensorDesc>> recent{};  ///< A shape's hash gives its place.
  std::uint64_t bytes_copied = 0;  ///< These could not be shared with the caller's arrays.
};

/// Returns the buffer of a Tensor, and null for anything else. It is quicker than a cast.
TensorBuffer* buffer_of(nb::handle object);

/// What a caller gave for an input, as a buffer for the length of one job. Make and destroy it with
/// the GIL held.
class RunnerInput {
 public:
  /// Shares the array's memory if it can, and otherwise copies and counts that.
  void take(nb::handle array, RunnerPort& port);

  /// Null until that has been called.
  TensorBuffer* buffer() const { return buffer_; }

 private:
  /// An array's memory, through the buffer protocol.
  struct Loan {
    Loan() = default;
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    Py_buffer view{};
    std::unique_ptr<TensorBuffer> buffer;
  };

  bool borrow(nb::handle array, RunnerPort& port);

  TensorBuffer* buffer_ = nullptr;
  nb::object tensor_;  // One of these two keeps it.
  std::unique_ptr<Loan> loan_;
};

}  // namespace tbuf::python
