// Moves a tensor's elements between a file and a buffer, a chunk at a time.
#pragma once

#include "core/io/atomic_file.h"
#include "core/io/headers.h"

namespace tbuf {

/// `to` is dense, and has the stored tensor's dtype and shape.
void read_payload(const InputFile& file, const StoredTensor& stored, TensorBuffer& to);

/// Writes them little-endian and in row-major order, with no gaps or padding.
void write_payload(AtomicFile& file, TensorBuffer& from);

}  // namespace tbuf
