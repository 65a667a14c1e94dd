#include "core/runner/fit.h"

#include "core/base/text.h"
#include "core/types/geometry.h"

namespace tbuf::detail {
namespace {

/// Compares all but the first dimension's size.
bool is_alike(const TensorDesc& given, const TensorDesc& wanted) {
  const auto agree = [](const auto& a, const auto& b) {
    const std::remove_cvref_t<decltype(a)> unsaid{};
    return a == b || a == unsaid || b == unsaid;
  };
  const std::vector<std::int64_t>& shape = given.get_shape();
  if (shape.size() != wanted.get_shape().size()) return false;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    if (wanted.get_shape()[axis] != shape[axis] && wanted.get_shape()[axis] != -1) return false;
  }
  return given.get_dtype() == wanted.get_dtype() && given.get_format() == wanted.get_format() &&
         agree(given.get_layout(), wanted.get_layout()) &&
         agree(given.get_quantization(), wanted.get_quantization());
}

std::int64_t batch_of(const TensorDesc& desc) {
  return desc.get_shape().empty() ? 1 : desc.get_shape()[0];
}

bool is_within_batch(const TensorDesc& given, const TensorDesc& declared) {
  return batch_of(declared) == -1 || batch_of(given) <= batch_of(declared);
}

/// Ops see the runner's labels, whatever a buffer says or leaves unsaid.
TensorDesc labelled_like(TensorDesc given, const TensorDesc& model) {
  if (given.get_layout() != model.get_layout()) given = given.with_layout(model.get_layout());
  if (given.get_quantization() == model.get_quantization()) return given;
  return given.with_quantization(model.get_quantization());
}

[[noreturn]] void refuse(const char* role, const TensorDesc& given, const TensorDesc& wanted) {
  fail(ErrorCode::invalid_argument, "expected the ", role, " ", wanted.to_string(), ", not ",
       given.to_string());
}

}  // namespace

TensorDesc fit_input(const TensorDesc& given, const TensorDesc& declared) {
  // Scales along the batch go with their items.
  const bool has_fewer_scales = declared.get_quantization().axis() == 0 && batch_of(given) >= 0 &&
                                batch_of(given) < batch_of(declared);
  const TensorDesc& model = has_fewer_scales ? slice_batch(declared, 0, batch_of(given)) : declared;
  if (!is_alike(given, model) || !is_within_batch(given, model)) refuse("input", given, declared);
  return labelled_like(given, model);
}

bool holds_result(const TensorDesc& given, const TensorDesc& result, const TensorDesc& declared) {
  if (batch_of(given) == batch_of(result)) return is_alike(given, result);
  return batch_of(given) > batch_of(result) && is_within_batch(given, declared) &&
         is_alike(slice_batch(given, 0, batch_of(result)), result);
}

TensorDesc fit_output(const TensorDesc& given, const TensorDesc& result,
                      const TensorDesc& declared) {
  if (!holds_result(given, result, declared)) refuse("output", given, result);
  const bool is_whole = batch_of(given) == batch_of(result);
  return labelled_like(is_whole ? given : slice_batch(given, 0, batch_of(result)), result);
}

}  // namespace tbuf::detail
