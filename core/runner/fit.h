// Which buffers a runner's tensors accept.
#pragma once

#include "tbuf/types/tensor_desc.h"

namespace tbuf::detail {

/// `given`, with the layout and the quantisation that it leaves unsaid. Throws if it does not suit
/// the declaration: a smaller batch does.
TensorDesc fit_input(const TensorDesc& given, const TensorDesc& declared);

/// Whether a buffer can take a job's result, in its first batch items if it has more.
bool holds_result(const TensorDesc& given, const TensorDesc& result, const TensorDesc& declared);

/// The part of `given` that the result fills. Throws if it cannot hold it.
TensorDesc fit_output(const TensorDesc& given, const TensorDesc& result,
                      const TensorDesc& declared);

}  // namespace tbuf::detail
