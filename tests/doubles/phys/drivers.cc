#include "tests/doubles/phys/drivers.h"

#include <fcntl.h>
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "tbuf/abi/failure.h"

namespace tbuf::doubles {
namespace {

using plugin::concat;
using plugin::Hex;

/// The files that have a driver behind them, which takes a number and returns an error number.
class Drivers {
 public:
  using Handler = std::function<int(std::uint64_t)>;

  void add(const posix::Descriptor& file, const void* owner, Handler handler) {
    const std::scoped_lock lock(mutex_);
    entries_[identity(file.get())] = {owner, std::move(handler)};
  }

  void remove(const void* owner) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [owner](const auto& entry) { return entry.second.first == owner; });
  }

  /// What the system call returns, or nothing if the file has no driver.
  template <class Argument>
  std::optional<long> call(int file, Argument argument, long on_success) {
    const std::scoped_lock lock(mutex_);
    const auto entry = entries_.find(identity(file));
    if (entry == entries_.end()) return std::nullopt;
    errno = entry->second.second(argument());
    return errno == 0 ? on_success : -1;
  }

 private:
  static std::pair<dev_t, ino_t> identity(int file) {
    struct stat status{};
    fstat(file, &status);
    return {status.st_dev, status.st_ino};
  }

  std::mutex mutex_;
  std::map<std::pair<dev_t, ino_t>, std::pair<const void*, Handler>> entries_;
};

Drivers& drivers() {
  static Drivers all;
  return all;
}

posix::Descriptor sized(int file, std::uint64_t size) {
  if (ftruncate(file, static_cast<off_t>(size)) != 0) throw std::runtime_error(posix::describe());
  return posix::Descriptor(file);
}

}  // namespace

SystemTree::SystemTree() {
  const char* const parent = std::getenv("TEST_TMPDIR");
  std::string name = concat(parent != nullptr ? parent : "/tmp", "/system-XXXXXX");
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error(posix::describe());
  root_ = name;
  setenv("TBUF_PHYS_ROOT", name.c_str(), 1);
}

// The variable stays, so that nothing falls through to the real system afterwards.
SystemTree::~SystemTree() { std::filesystem::remove_all(root_); }

void SystemTree::put(const std::string& file, const std::string& text) const {
  std::filesystem::create_directories(path(file).parent_path());
  std::ofstream(path(file)) << text << '\n';
}

posix::Descriptor SystemTree::put_memory(const std::string& file, std::uint64_t size) const {
  std::filesystem::create_directories(path(file).parent_path());
  return sized(open(path(file).c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), size);
}

void SystemTree::put_uio_map(const std::string& device, int map, std::uint64_t address,
                             std::uint64_t size, std::uint64_t offset) const {
  const std::string folder = concat("sys/class/uio/", device, "/maps/map", map);
  put(concat("sys/class/uio/", device, "/name"), "frames");
  put(folder + "/addr", concat(Hex{address}));
  put(folder + "/size", concat(Hex{size}));
  put(folder + "/offset", concat(Hex{offset}));
  put_memory("dev/" + device, map * posix::page_size() + size);
}

CachedMemory::CachedMemory(const posix::Descriptor& file, std::uint64_t size)
    : cache_(file, 0, size), when_clean_(size), memory_(size) {}

void CachedMemory::write_back(std::uint64_t start) {
  if (std::memcmp(cache_.data() + start, &when_clean_[start], line) == 0) return;
  std::memcpy(&when_clean_[start], cache_.data() + start, line);
  std::memcpy(&memory_[start], &when_clean_[start], line);
}

void CachedMemory::fetch(std::uint64_t start) {
  std::memcpy(&when_clean_[start], &memory_[start], line);
  if (std::memcmp(cache_.data() + start, &memory_[start], line) == 0) return;
  std::memcpy(cache_.data() + start, &memory_[start], line);
}

void CachedMemory::clean(std::uint64_t offset, std::uint64_t size) {
  for (std::uint64_t start = offset / line * line; start < offset + size; start += line) {
    write_back(start);
    ++lines_maintained;
  }
}

void CachedMemory::invalidate(std::uint64_t offset, std::uint64_t size) {
  for (std::uint64_t start = offset / line * line; start < offset + size; start += line) {
    if (start < offset || start + line > offset + size) write_back(start);
    fetch(start);
    ++lines_maintained;
  }
}

void CachedMemory::evict_all() {
  clean(0, memory_.size());
  invalidate(0, memory_.size());
}

UDmaBuf::UDmaBuf(const SystemTree& tree, const std::string& name, std::uint64_t address,
                 std::uint64_t size)
    : CachedMemory(tree.put_memory("dev/" + name, size), size),
      folder("sys/class/u-dma-buf/" + name) {
  tree.put(folder / "phys_addr", concat(Hex{address}));
  tree.put(folder / "size", concat(size));
  tree.put(folder / "sync_mode", "1");
  tree.put(folder / "dma_coherent", "0");
  drivers().add(tree.put_memory(folder / "sync_for_cpu", 0), this,
                [this](std::uint64_t command) { return run(true, command); });
  drivers().add(tree.put_memory(folder / "sync_for_device", 0), this,
                [this](std::uint64_t command) { return run(false, command); });
}

UDmaBuf::~UDmaBuf() { drivers().remove(this); }

int UDmaBuf::run(bool for_cpu, std::uint64_t command) {
  constexpr std::uint64_t to_device = 1;
  const std::uint64_t offset = command >> 32;
  const std::uint64_t size = command & 0xFFFFFFF0;
  const std::uint64_t direction = command >> 2 & 3;
  ++commands;
  if (error != 0) return error;
  if ((command & 1) == 0 || size == 0 || offset + size > memory().size()) return EINVAL;
  if (!for_cpu) {
    clean(offset, size);
  } else if (direction != to_device) {
    invalidate(offset, size);
  }
  return 0;
}

DmaBuf::DmaBuf(std::uint64_t size)
    : file(sized(memfd_create("dma-buf", MFD_CLOEXEC), size)), bytes(file, size) {
  drivers().add(file, this, [this](std::uint64_t flags) { return sync(flags); });
}

DmaBuf::~DmaBuf() { drivers().remove(this); }

int DmaBuf::sync(std::uint64_t flags) {
  const std::uint64_t access = flags & DMA_BUF_SYNC_RW;
  const bool ends = (flags & DMA_BUF_SYNC_END) != 0;
  if (access == 0) return EINVAL;
  ++calls;
  if (error != 0) return std::exchange(error, 0);
  if (open_access != (ends ? access : 0)) ++unpaired_calls;
  open_access = ends ? 0 : access;
  if (ends && (access & DMA_BUF_SYNC_WRITE) != 0) bytes.clean(0, bytes.memory().size());
  if (!ends && (access & DMA_BUF_SYNC_READ) != 0) bytes.invalidate(0, bytes.memory().size());
  return 0;
}

}  // namespace tbuf::doubles

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

TBUF_ENTRY ssize_t pwrite(int file, const void* text, size_t size, off_t offset) {
  const auto number = [=] {
    return std::stoull(std::string(static_cast<const char*>(text), size), nullptr, 0);
  };
  const auto result = tbuf::doubles::drivers().call(file, number, static_cast<long>(size));
  return result ? *result : syscall(SYS_pwrite64, file, text, size, offset);
}

TBUF_ENTRY int ioctl(int file, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* const argument = va_arg(rest, void*);
  va_end(rest);
  const auto flags = [=] { return static_cast<const dma_buf_sync*>(argument)->flags; };
  const auto result =
      request == DMA_BUF_IOCTL_SYNC ? tbuf::doubles::drivers().call(file, flags, 0) : std::nullopt;
  return static_cast<int>(result ? *result : syscall(SYS_ioctl, file, request, argument));
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
