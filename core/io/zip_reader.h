#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/io/file.h"

namespace tbuf {

struct ZipMember {
  std::string name;
  bool compressed;
  /// What it unpacks to. Its checksum is checked by reads that go from its start to its end.
  std::shared_ptr<const ByteSource> bytes;
};

/// In the order of the archive's directory. They keep the file open.
std::vector<ZipMember> read_zip_directory(std::shared_ptr<const ByteSource> file);

}  // namespace tbuf
