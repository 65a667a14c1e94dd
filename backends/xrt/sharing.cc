#include "backends/xrt/sharing.h"

#include <unistd.h>

#include "backends/posix/descriptor.h"
#include "backends/xrt/runtime.h"

namespace tbuf::xrt_backend {
namespace {

using plugin::concat;
using plugin::fail;
using plugin::Hex;
using posix::Descriptor;
using posix::page_size;

// xocl gives another driver's dma-buf no memory on the card. Its address is then all ones, and its
// syncs fail (xocl_bo_physical_addr and xocl_bo_sync_able).
xrt::bo require_address(xrt::bo object) {
  if (object.address() != UINT64_MAX) return object;
  fail(ErrorCode::unsupported,
       "a PCIe card has no memory for the dma-buf of another device; import it on phys:dmabuf, "
       "and copy it to the card or let a runner stage it");
}

xrt::bo pin(Card& card, std::uint64_t pointer, std::uint64_t size, std::uint32_t bank) {
  if (pointer == 0 || pointer % page_size() != 0) {
    fail(ErrorCode::invalid_argument, "XRT needs a host pointer that is aligned to ", page_size(),
         " bytes, and ", Hex{pointer}, " is ", pointer % page_size(),
         " bytes past that; allocate it with std::aligned_alloc, or copy into a shared buffer");
  }
  xrt::bo object;
  try {
    object = xrt::bo(card.native(), reinterpret_cast<void*>(pointer), size, bank);
  } catch (...) {
    // XRT does not pass on the driver's reason, which for zocl is in zocl_userptr_bo_ioctl.
    if (card.is_embedded()) {
      fail(ErrorCode::unsupported, "XRT cannot use the ", size, " bytes at ", Hex{pointer},
           ": on Zynq and Versal they must be physically contiguous, as ordinary pages are not; "
           "allocate a shared buffer, or import a dma-buf");
    }
    rethrow_as_shortage(concat("XRT cannot pin ", size, " bytes for bank ", bank),
                        "the pages must be writable, and the bank must be in use and have room");
  }
  sync_object(object, 0, size, TBUF_TO_DEVICE);  // What it holds now is the tensor's value.
  return object;
}

xrt::bo import_dma_buf(Card& card, std::uint64_t number) {
  const Descriptor file = Descriptor::duplicate(number);
  return card.dma_bufs().share(file.identity(0), [&] {
    try {
      return require_address(xrt::bo(card.native(), file.get())).get_handle();
    } catch (...) {
      rethrow(ErrorCode::unsupported, concat("XRT cannot import descriptor ", number),
              "it must be a dma-buf, and on Zynq and Versal a contiguous one");
    }
  });
}

xrt::bo adopt(const xrt::bo* object) {
  if (object == nullptr || !*object) {
    fail(ErrorCode::invalid_argument, "the xrt::bo is empty; allocate it first");
  }
  return require_address(*object);
}

}  // namespace

Object& import_object(Card& card, const tbuf_handle& handle, std::uint64_t size,
                      std::uint32_t bank) {
  switch (handle.type) {
    case TBUF_HANDLE_HOST_POINTER:
      return card.add(pin(card, handle.value, size, bank), Origin::pinned);
    case TBUF_HANDLE_DMA_BUF:
      return card.add(import_dma_buf(card, handle.value), Origin::imported);
    case TBUF_HANDLE_NATIVE:
      return card.add(adopt(reinterpret_cast<const xrt::bo*>(handle.value)), Origin::adopted);
    default:
      fail(ErrorCode::unsupported,
           "XRT imports a host pointer, a dma-buf or an xrt::bo; map a memfd, and import that");
  }
}

int export_dma_buf(Card& card, Object& object) {
  if (object.has_process_pages()) {
    fail(ErrorCode::unsupported,
         "its pages are this process's, and a dma-buf would outlive them; export a buffer that "
         "tensorbuf allocated, or an xrt::bo that has the flag cacheable");
  }
  int owned_by_xrt = -1;
  try {
    owned_by_xrt = object.native().export_buffer();
  } catch (...) {
    rethrow(ErrorCode::unsupported, "XRT cannot export the buffer as a dma-buf",
            "that takes a real card; within one process, hand out the xrt::bo with tbuf::to_xrt");
  }
  Descriptor file = Descriptor::duplicate(owned_by_xrt);
  // XRT exports a sub-buffer's parent, and does not tell where the sub-buffer begins in it.
  const std::uint64_t whole = ::lseek(file.get(), 0, SEEK_END);
  if (object.address() % page_size() != 0 || whole > round_up(object.size(), page_size())) {
    fail(ErrorCode::unsupported, "it is a sub-buffer; adopt its parent, and export a view of that");
  }
  card.dma_bufs().share(file.identity(0), [&] { return object.native().get_handle(); });
  return file.release();
}

}  // namespace tbuf::xrt_backend
