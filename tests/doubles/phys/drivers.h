// Stand-ins for Linux's drivers, for the phys backend. Linking them replaces the program's
// `pwrite`, `ioctl`, `mmap` and `lseek`, which pass on every call that is not for a stand-in.
#pragma once

#include <filesystem>
#include <set>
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
  /// Writes every line back, dirty or not.
  void copy_all_to_memory();

  std::uint64_t lines_maintained = 0;

 private:
  void write_back(std::uint64_t start);
  void fetch(std::uint64_t start);

  posix::Mapping cache_;
  std::vector<std::uint8_t> when_clean_;
  std::vector<std::uint8_t> memory_;
};

/// u-dma-buf's device file and sysfs folder, with its sync commands and its export of dma-bufs.
class UDmaBuf : public CachedMemory {
 public:
  UDmaBuf(const SystemTree& tree, const std::string& name, std::uint64_t address,
          std::uint64_t size);
  ~UDmaBuf();

  /// Returns an error number, or 0.
  int run(bool for_cpu, std::uint64_t command);
  int export_dma_buf(void* request);

  const std::filesystem::path folder;
  int commands = 0;
  int error = 0;  ///< Fails every command.
  std::uint64_t last_export_flags = 0;

 private:
  UDmaBuf(const SystemTree& tree, const std::string& name, std::uint64_t address,
          std::uint64_t size, posix::Descriptor device);

  const posix::Descriptor device_;
};

/// A dma-buf. Its exporter cleans at an END for writing. It invalidates at a START for reading,
/// and at the END of a bracket for reading alone, as Arm's kernels did before 5.19.
class DmaBuf {
 public:
  explicit DmaBuf(std::uint64_t size);
  ~DmaBuf();

  /// Returns an error number, or 0.
  int sync(std::uint64_t flags);

  const posix::Descriptor file;
  CachedMemory bytes;
  /// The device uses a copy, as under swiotlb, so an END for writing overwrites all that it wrote.
  bool is_bounced = false;
  std::multiset<std::uint64_t> open_accesses;  ///< The flags of each START that has had no END.
  int calls = 0;
  int unpaired_calls = 0;
  int error = 0;  ///< Fails the next sync.
};

}  // namespace tbuf::doubles
