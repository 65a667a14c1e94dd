// The files under /dev, /sys and /proc, and errors that say what to do when one is out of reach.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/posix/descriptor.h"
#include "tbuf/abi/failure.h"

namespace tbuf::phys {

using plugin::concat;
using plugin::fail;
using plugin::Hex;
using posix::describe;
using posix::Descriptor;
using posix::Mapping;
using posix::round_up;

/// Where the system's `path` is: under TBUF_PHYS_ROOT if that is set.
std::string system_path(std::string_view path);

bool exists(const std::string& path);

/// The names in a folder, sorted. None if it is missing.
std::vector<std::string> names_in(const std::string& folder);

/// A file's text without its last line break, if it can be read.
std::optional<std::string> read_text(const std::string& path);

/// The number in a sysfs file.
std::uint64_t read_number(const std::string& path);

/// Why `path` could not be opened with `flags`, and the remedy. Empty if it could. Opens nothing.
std::string why_unreachable(const std::string& path, int flags, std::string_view if_missing);

/// Throws `unavailable`, with `if_missing` as the remedy for a file that is not there.
Descriptor open_file(const std::string& path, int flags, std::string_view if_missing);

/// Throws unless `name` could be one entry of a folder.
void require_plain_name(std::string_view name);

}  // namespace tbuf::phys
