#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "tbuf/abi/backend.h"

namespace tbuf::detail {

class Memory;

/// While one of these lives, the host's pointers into some memory are known to be that memory's. So
/// a bare pointer into one mapping of an object, such as a memfd, is seen as the same bytes as any
/// other mapping, and one into a sanitizer's memory is checked like its buffer. Thread-safe.
class MappedObject {
 public:
  /// The identity's `object` may be 0 if the memory has an unguarded mapping.
  MappedObject(Memory& memory, const tbuf_identity& identity);
  MappedObject(const MappedObject&) = delete;
  MappedObject& operator=(const MappedObject&) = delete;
  ~MappedObject();

  /// Returns the object that is mapped at `host`, with the offset of that byte.
  static std::optional<tbuf_identity> at(const void* host);

  struct Guarded {
    std::shared_ptr<Memory> memory;
    std::uint64_t offset = 0;
  };
  /// Returns the memory of a sanitizer that holds these bytes in either mapping, or null.
  static Guarded guarded_at(const void* host, std::uint64_t size);

  /// Returns the pointer through which the library reaches these bytes with no trap. A pointer into
  /// memory that needs syncs stays as it is, since the sanitizer is to judge that access as the
  /// program's.
  static void* unguarded(const void* host, std::uint64_t size);

 private:
  Memory& memory_;
  const tbuf_identity identity_;
};

}  // namespace tbuf::detail
