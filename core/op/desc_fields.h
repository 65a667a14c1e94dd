// Parts of a description as fields, which is how pipeline inputs and `convert` both spell them.
#pragma once

#include <optional>

#include "tbuf/run/fields.h"
#include "tbuf/types/tensor_desc.h"

namespace tbuf::detail {

/// These take numbers of any type that `T` holds. Both are empty if the field is missing.
template <class T>
std::vector<T> numbers_in(const plugin::FieldReader& fields, const char* name);
std::optional<int> integer_in(const plugin::FieldReader& fields, const char* name);

/// From "fix_point", or from "scale" with "zero_point" and "axis".
Quantization quantization_in(const plugin::FieldReader& fields);

TensorDesc desc_from_fields(const Fields& fields);
Fields desc_to_fields(const TensorDesc& desc);

/// Throws if a pipeline's input is declared with strides, which only its buffer may have.
void require_dense_input(const TensorDesc& input);

}  // namespace tbuf::detail
