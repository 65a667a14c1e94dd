#pragma once

#include "backends/posix/descriptor.h"

namespace tbuf::cpu {

/// Mapped bytes of a memfd, which other processes can map too.
class SharedFile {
 public:
  /// Sealed at its size, so that no receiver can pull the pages from under the mapping.
  static SharedFile create(std::uint64_t size);

  /// Maps a caller's memfd or POSIX shared memory, through a duplicate of its descriptor.
  static SharedFile import(const tbuf_handle& handle, std::uint64_t size);

  std::byte* data() const { return mapping_.data() + lead_; }
  bool is_writable() const { return mapping_.is_writable(); }
  tbuf_identity identity() const { return file_.identity(offset_); }

  /// Gives the handle a new descriptor, and the offset of `data()` in it.
  void export_to(tbuf_handle& handle) const;

 private:
  SharedFile(posix::Descriptor file, std::uint64_t offset, std::uint64_t size,
             std::uint64_t page_size);

  posix::Descriptor file_;
  std::uint64_t offset_;
  std::uint64_t lead_;  ///< A file of huge pages maps only in whole ones.
  posix::Mapping mapping_;
};

}  // namespace tbuf::cpu
