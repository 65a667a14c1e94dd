#pragma once

#include <memory>
#include <optional>

#include "core/op/op_state.h"
#include "tbuf/types/copy_options.h"

namespace tbuf::detail {

/// The built-in op `convert`, which is a converting copy.
class ConvertOp final : public OpState {
 public:
  /// Checks the version and the fields.
  static std::shared_ptr<OpState> create(const Fields& fields, const std::string& version);

  explicit ConvertOp(Fields given);

  const CopyOptions& options() const { return options_; }
  Fields fields() const override { return fields_; }

  /// The output for this input, with no name. It does not check that the copy is possible.
  TensorDesc describe(const TensorDesc& input) const;
  std::vector<TensorDesc> describe_outputs(const std::vector<TensorDesc>& inputs) const override;

 private:
  Fields fields_;
  std::optional<DType> dtype_;
  std::optional<std::string> layout_;
  std::optional<Format> format_;
  Quantization quantization_;
  CopyOptions options_;
};

}  // namespace tbuf::detail
