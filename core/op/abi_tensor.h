// Descriptions as the op ABI passes them.
#pragma once

#include <optional>
#include <span>

#include "tbuf/abi/op.h"
#include "tbuf/types/tensor_desc.h"

namespace tbuf::detail {

/// Points into `desc`, and is good while any copy of that is.
tbuf_tensor to_abi(const TensorDesc& desc);

/// Checks all that an op could get wrong.
TensorDesc from_abi(const tbuf_tensor& tensor);

/// Remembers the descriptions that it has made, since the shapes of a server's jobs recur.
class RecentDescs {
 public:
  /// As `from_abi`.
  TensorDesc of(const tbuf_tensor& tensor);

 private:
  std::vector<std::optional<TensorDesc>> known_;  // A tensor's hash gives its place.
};

/// A list of descriptions in both forms.
class AbiTensors {
 public:
  AbiTensors() = default;
  explicit AbiTensors(const std::vector<TensorDesc>& descs);
  AbiTensors(AbiTensors&&) = default;
  AbiTensors& operator=(AbiTensors&&) = default;

  /// These two keep the lists' memory.
  void clear();
  void add(const TensorDesc& desc);

  const std::vector<TensorDesc>& descs() const { return descs_; }
  const tbuf_tensor* const* data() const { return pointers_.data(); }
  std::size_t size() const { return descs_.size(); }

 private:
  std::vector<TensorDesc> descs_;
  std::vector<tbuf_tensor> tensors_;
  std::vector<const tbuf_tensor*> pointers_;
};

}  // namespace tbuf::detail
