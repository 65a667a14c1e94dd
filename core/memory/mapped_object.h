#pragma once

#include <cstdint>
#include <optional>

#include "tbuf/abi/backend.h"

namespace tbuf::detail {

/// While one of these lives, a range of the host's pointers is known to map part of an object, such
/// as a memfd. So a bare pointer into one mapping is seen as the same bytes as any other mapping.
class MappedObject {
 public:
  MappedObject(const void* host, std::uint64_t size, const tbuf_identity& identity);
  MappedObject(const MappedObject&) = delete;
  MappedObject& operator=(const MappedObject&) = delete;
  ~MappedObject();

  /// Returns the object that is mapped at `host`, with the offset of that byte. Thread-safe.
  static std::optional<tbuf_identity> at(const void* host);

 private:
  std::uintptr_t begin_;
  std::uint64_t size_;
  tbuf_identity identity_;
};

}  // namespace tbuf::detail
