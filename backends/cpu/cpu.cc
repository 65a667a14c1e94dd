#include "backends/cpu/cpu.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "backends/cpu/shared_file.h"
#include "tbuf/abi/backend_adapter.h"

namespace tbuf::cpu {
namespace {

constexpr std::size_t alignment = 256;
constexpr std::size_t page_size = 64 << 10;  // The largest that Linux uses.
constexpr std::size_t huge_page_size = 2 << 20;

using posix::round_up;

/// Huge pages make the first touch several times cheaper, and spare the TLB afterwards.
void* map_huge_pages(std::size_t size) {
  const std::size_t length = round_up(size, page_size);
  void* const mapped = mmap(nullptr, length + huge_page_size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<std::uintptr_t>(mapped);
  const std::size_t before = round_up(address, huge_page_size) - address;
  std::byte* const aligned = static_cast<std::byte*>(mapped) + before;
  if (before > 0) munmap(mapped, before);
  munmap(aligned + length, huge_page_size - before);
  madvise(aligned, length, MADV_HUGEPAGE);  // Only advice: small pages work too.
  return aligned;
}

void* allocate_from_heap(std::size_t size) {
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, size) == 0 ? memory : nullptr;
}

class CpuDevice {
 public:
  static constexpr const char* name = "cpu";
  static constexpr const char* description = "Host memory";
  static constexpr std::array options{"shareable"};

  static void list_devices(const plugin::DeviceList& list) { list.add("", description); }

  CpuDevice(const plugin::Uri& uri, tbuf_device_info& info) : shareable_(uri.flag("shareable")) {
    if (uri.ordinal() != 0) plugin::fail(ErrorCode::unavailable, "there is only one cpu device");
    info.selector = "";
    info.description = description;
    info.address_space = TBUF_SPACE_HOST;
    info.domain = name;
  }

  void allocate(const tbuf_allocation& request, tbuf_memory& memory) const {
    if (shareable_) return publish(SharedFile::create(request.size), memory);
    memory.kind = TBUF_MEMORY_HOST;
    memory.host = request.size >= huge_page_size ? map_huge_pages(request.size)
                                                 : allocate_from_heap(request.size);
    if (memory.host == nullptr) {
      plugin::fail(ErrorCode::out_of_memory, "cannot allocate ", request.size, " bytes");
    }
  }

  void release(const tbuf_memory& memory) {
    if (memory.state != nullptr) {
      delete static_cast<SharedFile*>(memory.state);
    } else if (memory.size >= huge_page_size) {
      munmap(memory.host, round_up(memory.size, page_size));
    } else {
      std::free(memory.host);
    }
  }

  void import_memory(const tbuf_handle& handle, tbuf_memory& memory) const {
    if (handle.type != TBUF_HANDLE_MEMFD) {
      plugin::fail(ErrorCode::unsupported,
                   "cpu imports a pointer or a memfd; import a dma-buf on phys:dmabuf");
    }
    publish(SharedFile::import(handle, memory.size), memory);
  }

  void export_memory(const tbuf_memory& memory, tbuf_handle& handle) const {
    if (handle.type != TBUF_HANDLE_MEMFD) {
      plugin::fail(ErrorCode::unsupported,
                   "cpu exports a pointer or a memfd; for a dma-buf, allocate on phys:heap");
    }
    if (memory.state == nullptr) {
      plugin::fail(ErrorCode::unsupported,
                   "this memory is private to the process; allocate it on cpu?shareable=1");
    }
    static_cast<const SharedFile*>(memory.state)->export_to(handle);
  }

  // There is one side only, which the core reaches by itself.
  void sync(const tbuf_span&, tbuf_direction) {}
  void read(const tbuf_span& from, void* to) { std::memcpy(to, bytes(from), from.size); }
  void write(const tbuf_span& to, const void* from) { std::memcpy(bytes(to), from, to.size); }

 private:
  static void publish(SharedFile file, tbuf_memory& memory) {
    memory.kind = TBUF_MEMORY_HOST;
    memory.host = file.data();
    memory.identity = file.identity();
    if (!file.is_writable()) memory.flags |= TBUF_MEMORY_READ_ONLY;
    memory.state = new SharedFile(std::move(file));
  }

  static std::byte* bytes(const tbuf_span& span) {
    return static_cast<std::byte*>(span.memory->host) + span.offset;
  }

  const bool shareable_;
};

}  // namespace

const tbuf_backend& backend() { return plugin::backend_table<CpuDevice>(); }

}  // namespace tbuf::cpu
