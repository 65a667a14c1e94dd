// A kernel as the xclbin describes it, joined to the op's fields.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "backends/xrt/xclbin.h"
#include "ops/xrt_kernel/scalar.h"
#include "tbuf/abi/op_adapter.h"

namespace tbuf::xrt_kernel {

/// What the fields say about an output. All else follows the first input.
struct OutputRule {
  std::optional<tbuf_dtype> dtype;
  std::optional<std::vector<std::int64_t>> shape;  ///< -1 is the first input's size on that axis.
  std::optional<std::int32_t> fix_point;
};

struct ComputeUnit {
  std::string name;
  std::vector<std::vector<xrt_backend::Bank>> wiring;  ///< The banks that each buffer may be in.
};

/// Immutable. Buffers are counted as the op's arguments are: inputs, then outputs.
struct Kernel {
  explicit Kernel(const plugin::FieldReader& fields);

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const;

  xrt::xclbin xclbin;
  std::vector<xrt_backend::Bank> banks;
  std::string name;
  std::vector<ComputeUnit> units;

  std::vector<std::string> buffer_names;
  std::vector<int> buffer_indices;  ///< Among the kernel's arguments.
  std::size_t input_count;
  std::vector<OutputRule> output_rules;
  std::vector<Scalar> scalars;

  bool per_item;
  std::chrono::milliseconds timeout;  ///< 0 is none.
};

}  // namespace tbuf::xrt_kernel
