// Tells which format a file has, and reads its headers.
#pragma once

#include "core/io/headers.h"

namespace tbuf {

/// Every tensor of the result has its name and its bytes.
Contents read_contents(const std::filesystem::path& path, const LoadOptions& options);

}  // namespace tbuf
