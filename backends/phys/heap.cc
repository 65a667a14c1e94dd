// phys:heap?name=..: a dma-heap. Each allocation is a dma-buf of its own, since each syncs whole.
#include <fcntl.h>
#include <linux/dma-heap.h>
#include <sys/ioctl.h>

#include "backends/phys/dma_buf.h"

namespace tbuf::phys {
namespace {

std::string folder() { return system_path("/dev/dma_heap/"); }

std::string how_to_find_a_heap() {
  std::string names;
  for (const std::string& name : names_in(folder())) names += (names.empty() ? "" : ", ") + name;
  if (!names.empty()) return "the heaps here are: " + names;
  return "boot a kernel with CONFIG_DMABUF_HEAPS_SYSTEM or CONFIG_DMABUF_HEAPS_CMA, or use "
         "phys:dmabuf, which imports with no heap";
}

class Heap : public Source {
 public:
  Heap(const std::string& name, bool cached)
      : Source(concat("dma-heap '", name, "'"), UINT64_MAX),
        heap_(open_file(folder() + name, O_RDONLY, how_to_find_a_heap())),
        cached_(cached) {}

  bool has_addresses() const override { return false; }

  Piece allocate(std::uint64_t size) override {
    posix::require_machine_has(size);
    dma_heap_allocation_data request{.len = size, .fd_flags = O_RDWR | O_CLOEXEC};
    while (ioctl(heap_.get(), DMA_HEAP_IOCTL_ALLOC, &request) != 0) {
      if (errno == EINTR) continue;
      fail(ErrorCode::out_of_memory, description(), " cannot give ", size, " bytes: ", describe(),
           errno == EMFILE ? "; each buffer is a descriptor, so raise `ulimit -n`"
                           : "; free some buffers, or enlarge a CMA heap with cma=SIZE on the "
                             "kernel's command line");
    }
    return map_dma_buf(Descriptor(static_cast<int>(request.fd)), {0, size}, cached_);
  }

  void release(const Piece& /*piece*/) override {}

  Piece reach(Extent extent) override {
    fail(ErrorCode::unsupported, "a dma-heap has no physical addresses, so ", Hex{extent.address},
         " is out of its reach; open a URI whose region holds it");
  }

 private:
  const Descriptor heap_;
  const bool cached_;
};

}  // namespace

void list_heaps(const plugin::DeviceList& list) {
  std::vector<std::string> names = names_in(folder());
  if (names.empty()) names = {"system"};
  for (const std::string& name : names) {
    list.add("heap?name=" + name, concat("dma-heap '", name, "'"),
             why_unreachable(folder() + name, O_RDONLY, how_to_find_a_heap()));
  }
}

std::unique_ptr<Source> open_heap(const plugin::Uri& uri) {
  const std::string name(uri.text("name").value_or("system"));
  require_plain_name(name);
  return std::make_unique<Heap>(name, wants_cached(uri, true));
}

}  // namespace tbuf::phys
