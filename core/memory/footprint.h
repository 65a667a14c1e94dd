#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "core/memory/span.h"
#include "tbuf/types/tensor_desc.h"

namespace tbuf::detail {

/// Some bytes under each of their addresses, and what is done with them. It keeps no memory alive.
struct Footprint {
  struct Address {
    AddressSpaceId space;
    Extent extent;
  };

  explicit Footprint(const Span& span) : flags(span.flags) {
    if (span.size == 0) return;
    span.for_each_extent([this](const AddressSpaceId& space, Extent extent) {
      addresses.push_back({space, std::move(extent)});
    });
  }

  /// The footprint of the caller's own memory, which may be a buffer's too.
  Footprint(const void* host, std::uint64_t size, std::uint32_t intent) : flags(intent) {
    addresses.push_back({host_pointers, {reinterpret_cast<std::uintptr_t>(host), size}});
    if (const std::optional<tbuf_identity> object = MappedObject::at(host)) {
      addresses.push_back({{object->issuer, object->object}, {object->offset, size}});
    }
  }

  bool reads() const { return (flags & TBUF_SPAN_READ) != 0; }
  bool writes() const { return (flags & TBUF_SPAN_WRITE) != 0; }

  bool overlaps(const Footprint& other) const {
    return in_any_space(other, [](const Extent& a, const Extent& b) { return overlap(a, b); });
  }

  /// Whether this surely writes every byte of `other`.
  bool replaces(const Footprint& other) const {
    return writes() && (flags & TBUF_SPAN_SPARSE) == 0 && in_any_space(other, encloses);
  }

  boost::container::small_vector<Address, 2> addresses;
  std::uint32_t flags;  ///< TBUF_SPAN_*

 private:
  template <class Test>
  bool in_any_space(const Footprint& other, Test test) const {
    return std::ranges::any_of(addresses, [&](const Address& mine) {
      return std::ranges::any_of(other.addresses, [&](const Address& theirs) {
        return mine.space == theirs.space && test(mine.extent, theirs.extent);
      });
    });
  }
};

/// Bytes that queued work reads or writes. It keeps their memory, and the span's name, alive.
struct Use {
  Use(const Span& bytes, const TensorDesc& desc)
      : span(bytes), footprint(bytes), memory(bytes.memory->shared_from_this()), tensor(desc) {
    span.name = tensor.get_name().c_str();
  }

  Span span;
  Footprint footprint;
  MemoryRef memory;
  TensorDesc tensor;
};

}  // namespace tbuf::detail
