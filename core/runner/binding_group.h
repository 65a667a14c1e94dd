// The memory behind a BufferManager's inputs, or its outputs.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "tbuf/buffer/tensor_buffer.h"

namespace tbuf::detail {

/// One thing on the host and on the device.
struct BufferPair {
  std::shared_ptr<TensorBuffer> host;
  std::shared_ptr<TensorBuffer> device;

  BufferPair view(const TensorDesc& desc, std::size_t offset = 0) const;
};

struct Binding {
  TensorDesc declared;
  TensorDesc desc = declared;
  BufferPair slot{};  ///< Its capacity, as bytes. Never empty, so that it has an address.
  bool in_slab = false;
  std::shared_ptr<TensorBuffer> foreign{};  ///< What stands in for `slot.device`, as bytes.
  BufferPair tensors{};                     ///< Null while `desc` is dynamic.

  const std::string& name() const { return declared.get_name(); }
  TensorBuffer& device_memory() const { return foreign ? *foreign : *slot.device; }
};

/// Bindings that are copied together. A copy of a group shares its memory, so a change can be
/// made on a copy and kept only if it succeeds.
class BindingGroup {
 public:
  enum class Role { inputs, outputs };

  BindingGroup(Role role, const std::vector<TensorDesc>& descs, const Device& device);

  const std::vector<Binding>& bindings() const { return bindings_; }
  /// The device's side of each, or null while its shape is dynamic.
  const std::vector<TensorBuffer*>& device_tensors() const { return device_tensors_; }

  void set_desc(std::size_t index, const TensorDesc& desc);
  void set_foreign(std::size_t index, TensorBuffer* foreign);

  /// Copies inputs to the device, or outputs to the host.
  void transfer(const std::optional<Stream>& stream) const;

 private:
  void place(Binding& binding);
  void plan_transfers();

  Role role_;
  Device device_;
  std::vector<Binding> bindings_;
  BufferPair slab_;
  std::size_t slab_used_ = 0;
  std::vector<BufferPair> transfers_;
  std::vector<TensorBuffer*> device_tensors_;
};

}  // namespace tbuf::detail
