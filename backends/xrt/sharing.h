// Buffer objects over memory from elsewhere, and dma-bufs of our own.
#pragma once

#include "backends/xrt/card.h"

namespace tbuf::xrt_backend {

/// Adds the object that holds a handle's memory to the card. A host pointer is pinned for `bank`.
Object& import_object(Card& card, const tbuf_handle& handle, std::uint64_t size,
                      std::uint32_t bank);

/// Returns a new descriptor.
int export_dma_buf(Card& card, Object& object);

}  // namespace tbuf::xrt_backend
