#pragma once

#include <sys/stat.h>

#include <filesystem>

namespace tbuf {

/// Gives an open file the owner, mode, access control list and other extended attributes of the
/// one that it will replace. Where the process may not keep one of them, nobody gains access.
void copy_permissions(const std::filesystem::path& from, const struct stat& status, int to);

}  // namespace tbuf
