#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string_view>
#include <vector>

#include "tbuf/buffer/tensor_buffer.h"

namespace tbuf {

class Runner;

/// A pinned host buffer and a device buffer for each input and output of a network. All begin as
/// zeros, aligned to 256 bytes. Bindings of up to 1 MiB share a slab, and move in one transfer.
///
/// An unknown name throws, and so does using a binding whose shape is still dynamic. For one thread
/// at a time. After a move it may only be assigned to or destroyed.
class TBUF_API BufferManager {
 public:
  /// For the runner's tensors, on its device. The runner need not outlive it.
  explicit BufferManager(const Runner& runner);
  BufferManager(const std::vector<TensorDesc>& inputs, const std::vector<TensorDesc>& outputs,
                const Device& device = Device::open());

  BufferManager(BufferManager&& other) noexcept;
  BufferManager& operator=(BufferManager&& other) noexcept;
  ~BufferManager();

  // ---- Plain pointers ----

  /// The device addresses of the inputs and then of the outputs, as TensorRT takes them.
  const std::vector<void*>& get_device_bindings() const;
  void* get_device_buffer(std::string_view name) const;
  void* get_host_buffer(std::string_view name) const;
  /// In bytes, with a vectorised format's padding.
  std::size_t size(std::string_view name) const;

  // ---- The same memory as tensors, good until that binding's shape or memory changes ----

  TensorBuffer& get_host_tensor(std::string_view name) const;
  TensorBuffer& get_device_tensor(std::string_view name) const;
  /// The device's side, as a runner takes it.
  const std::vector<TensorBuffer*>& get_inputs() const;
  const std::vector<TensorBuffer*>& get_outputs() const;

  // ---- Changing a binding. The others keep their addresses and contents. ----

  /// Gives a size to each -1 that the binding was declared with, as often as needed. It keeps its
  /// memory if that is large enough, but not its contents. A runner's outputs follow its inputs:
  /// after you set more than eight but not all, at the next copy or call that asks for an output.
  void set_shape(std::string_view name, const std::vector<std::int64_t>& shape);

  /// Makes `foreign`'s memory the binding's device side, or with null goes back to its own. It is
  /// in one piece on this device, large enough, and has the binding's dtype or is uint8. An input
  /// that is bound this way is never copied over.
  void set_binding(std::string_view name, TensorBuffer* foreign);

  // ---- Copies of all inputs, or all outputs ----

  void copy_input_to_device();
  void copy_output_to_host();
  /// These only queue. Leave the host buffers alone until the stream has done them.
  void copy_input_to_device_async(const Stream& stream);
  void copy_output_to_host_async(const Stream& stream);

  // ---- Text ----

  /// Writes the host side's description and then its values, a line for each last-axis row.
  void dump_buffer(std::ostream& out, std::string_view name) const;

  /// Writes `size` bytes of host memory as values of `T`, `row_count` to a line.
  template <class T>
  static void print(std::ostream& out, const void* host, std::size_t size, std::size_t row_count) {
    print_as(dtype_of<T>(), out, host, size, row_count);
  }

 private:
  struct State;

  static void print_as(DType dtype, std::ostream& out, const void* host, std::size_t size,
                       std::size_t row_count);

  std::unique_ptr<State> state_;
};

}  // namespace tbuf
