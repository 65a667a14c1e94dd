#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "core/io/file.h"

namespace tbuf {

/// The file that writing to `path` reaches: absolute, and with no link left in it.
std::filesystem::path resolve_target(const std::filesystem::path& path);

/// Replaces a file whole at `commit`, or not at all. A file that exists keeps its permissions, and
/// a symbolic link is followed. A pipe or a device cannot be replaced, and is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  /// Gets the bytes onto the disk, so that `commit` has little left that can fail.
  void flush();
  void commit();

 private:
  void create_draft();

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path draft_;  ///< Empty while the new contents have no name.
  Descriptor descriptor_;
  bool direct_ = false;
};

}  // namespace tbuf
