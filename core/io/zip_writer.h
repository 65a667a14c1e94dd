#pragma once

#include <string>
#include <vector>

#include "core/io/atomic_file.h"
#include "core/io/chunks.h"

namespace tbuf {

struct NewZipMember {
  std::string name;  ///< UTF-8.
  std::uint64_t size;
  Chunks chunks;
};

/// Writes an archive, in the zip64 form where its sizes need that.
void write_zip(AtomicFile& file, const std::vector<NewZipMember>& members, bool compressed);

}  // namespace tbuf
