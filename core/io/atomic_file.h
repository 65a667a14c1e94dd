#pragma once

#include <sys/types.h>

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
  /// Throws what opening the file would, and changes nothing.
  static void require_writable(const std::filesystem::path& path);

  explicit AtomicFile(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }

  void write(std::span<const std::byte> bytes);
  /// As `lseek` does.
  std::int64_t seek(std::int64_t offset, int whence);
  /// Ends the writing and gets the bytes onto the disk, so that `commit` has little left that can
  /// fail. Any number of files may wait between the two.
  void finish();
  void commit();

 private:
  /// The new contents until they replace the old, which are removed if they never do.
  struct Draft {
    ~Draft();

    Descriptor descriptor;
    std::filesystem::path name;  ///< Empty while they have none.
    bool waits_unnamed = false;
  };

  void create_draft(mode_t mode);
  void name_draft();

  std::filesystem::path path_;
  std::filesystem::path target_;
  Draft draft_;
  bool direct_ = false;
  bool finished_ = false;
};

}  // namespace tbuf
