// Whether a caller's buffer suits one of a runner's tensors.
#pragma once

#include <optional>

#include "core/memory/placement.h"

namespace tbuf::detail {

/// It is 1 for a scalar, and -1 if it is dynamic.
std::int64_t batch_of(const TensorDesc& desc);

/// Compares all but the batch. A layout or a quantisation that one side leaves unsaid agrees.
bool is_alike(const TensorDesc& given, const TensorDesc& wanted);

/// Ops see the runner's labels, whatever a buffer says or leaves unsaid.
TensorDesc labelled_like(const TensorDesc& given, const TensorDesc& model);

/// Returns the part of a buffer that a job's result fills, or nothing if the buffer cannot hold it.
std::optional<TensorDesc> filled_by(const TensorDesc& result, const TensorDesc& given,
                                    bool may_have_more_items);

/// Puts `part` where the first batch items of `whole` lie, as many as it is described to have.
void take_first_items(const Placement& whole, Placement& part);

[[noreturn]] void refuse_buffer(const char* role, const TensorDesc& given,
                                const TensorDesc& wanted);

}  // namespace tbuf::detail
