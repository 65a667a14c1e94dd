// Stand-ins for Linux's drivers, for the phys backend. Linking them replaces the program's `pwrite`
// and `ioctl`, which pass on every call that is not for a stand-in.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "backends/posix/descriptor.h"

namespace tbuf::doubles {

/// A folder that the backend takes for the system's root while this lives.
class SystemTree {
 public:
  SystemTree();
  ~SystemTree();

  std::filesystem::path path(const std::string& file) const { return root_ / file; }
  void put(const std::string& file, const std::string& text) const;
  /// A device file that maps `size` zero bytes.
  posix::Descriptor put_memory(const std::string& file, std::uint64_t size) const;

  /// A UIO map. `address` and `size` are whole pages, and the memory begins at `offset` in them.
  void put_uio_map(const std::string& device, int map, std::uint64_t address, std::uint64_t size,
                   std::uint64_t offset = 0) const;

 private:
  std::filesystem::path root_;
};

/// Memory behind the least helpful cache: it holds every line, and evicts none unasked. A file's
/// pages are the cache, so they are what the host sees. A line is dirty once its bytes change.
class CachedMemory {
 public:
  static constexpr std::uint64_t line = 64;

  CachedMemory(const posix::Descriptor& file, std::uint64_t size);

  /// What a device reads and writes.
  std::span<std::uint8_t> memory() { return memory_; }

  void clean(std::uint64_t offset, std::uint64_t size);
  /// As arm64's kernel does it: lines that are covered in part are cleaned first.
  void invalidate(std::uint64_t offset, std::uint64_t size);
  void evict_all();

  std::uint64_t lines_maintained = 0;

 private:
  void write_back(std::uint64_t start);
  void fetch(std::uint64_t start);

  posix::Mapping cache_;
  std::vector<std::uint8_t> when_clean_;
  std::vector<std::uint8_t> memory_;
};

/// u-dma-buf's device file and sysfs folder, with its sync commands.
class UDmaBuf : public CachedMemory {
 public:
  UDmaBuf(const SystemTree& tree, const std::string& name, std::uint64_t address,
          std::uint64_t size);
  ~UDmaBuf();

  /// Returns an error number, or 0.
  int run(bool for_cpu, std::uint64_t command);

  const std::filesystem::path folder;
  int commands = 0;
  int error = 0;  ///< Fails every command.
};

/// A dma-buf. Its exporter invalidates at a START for reading, and cleans at an END for writing.
class DmaBuf {
 public:
  explicit DmaBuf(std::uint64_t size);
  ~DmaBuf();

  /// Returns an error number, or 0.
  int sync(std::uint64_t flags);

  const posix::Descriptor file;
  CachedMemory bytes;
  std::uint64_t open_access = 0;  ///< The flags of a START that has had no END.
  int calls = 0;
  int unpaired_calls = 0;
  int error = 0;  ///< Fails the next sync.
};

}  // namespace tbuf::doubles
