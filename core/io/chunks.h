// Turns a tensor into the bytes that a file stores, a chunk at a time.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "tbuf/io/tensor_file.h"

namespace tbuf {

/// The most bytes that move between a file and a buffer at once.
inline constexpr std::size_t chunk_size = 4 << 20;

/// Each call returns the next bytes, which stay valid until the call after. None are left at the
/// end.
using Chunks = std::function<std::span<const std::byte>()>;

/// The header, and then the elements: little-endian, in row-major order, with no gaps or padding.
Chunks chunks_of(std::string header, const TensorDesc& desc, TensorFileWriter::Pieces pieces);

}  // namespace tbuf
