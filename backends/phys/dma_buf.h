#pragma once

#include "backends/phys/source.h"

namespace tbuf::phys {

/// Maps a dma-buf up to the end of `range`. `cached` is the caller's word: the kernel does not say.
Piece map_dma_buf(Descriptor buffer, Range range, bool cached);

/// The same for a caller's descriptor, which is checked and duplicated.
Piece import_dma_buf(const tbuf_handle& handle, std::uint64_t size, bool cached);

}  // namespace tbuf::phys
