// Moves a tensor's elements from a file to a buffer, a chunk at a time.
#pragma once

#include "core/io/headers.h"

namespace tbuf {

/// Fills `to` with the elements from number `first`, in row-major order. The tensor has that many,
/// and `to` has its dtype and the linear format.
void read_payload(const StoredTensor& stored, std::size_t first, TensorBuffer& to);

}  // namespace tbuf
