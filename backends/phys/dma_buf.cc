#include "backends/phys/dma_buf.h"

#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <mutex>

namespace tbuf::phys {
namespace {

/// Returns the error number, or 0.
int sync_ioctl(const Descriptor& buffer, std::uint64_t flags) {
  dma_buf_sync request{flags};
  while (ioctl(buffer.get(), DMA_BUF_IOCTL_SYNC, &request) != 0) {
    if (errno != EINTR && errno != EAGAIN) return errno;
  }
  return 0;
}

/// The kernel wants host access bracketed by a START and an END with the same flags, and syncs the
/// whole buffer at each. Callers sync in any order, so the bracket is kept here.
class DmaBuf : public Block {
 public:
  DmaBuf(Descriptor buffer, Mapping mapping, bool cached)
      : Block(std::move(mapping), cached), buffer_(std::move(buffer)) {}

  ~DmaBuf() override {
    if (access_ != 0) sync_ioctl(buffer_, DMA_BUF_SYNC_END | access_);
  }

  bool has_address() const override { return false; }

  Extent locate(std::uint64_t /*offset*/) const override {
    fail(ErrorCode::unsupported,
         "the kernel does not reveal a dma-buf's physical address; hand the device's driver the "
         "descriptor from export_memory, or allocate from phys:udmabuf0, phys:hugetlb or phys:mem");
  }

  tbuf_identity identity(std::uint64_t offset) const override { return buffer_.identity(offset); }

  std::uint64_t sync_granularity() const override { return UINT64_MAX; }

  void flush(const Rows& /*rows*/) override {
    const std::scoped_lock lock(mutex_);
    hand_to_device();
  }

  void invalidate(const Rows& /*rows*/) override {
    const std::scoped_lock lock(mutex_);
    hand_to_device();  // Or the START would discard what the host wrote elsewhere in the buffer.
    start(is_writable() ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ);
  }

  void prepare_write(const Rows& rows) override { invalidate(rows); }

  void export_as(tbuf_handle& handle, Range range) override {
    if (handle.type != TBUF_HANDLE_DMA_BUF) {
      fail(ErrorCode::unsupported, "this memory is a dma-buf, and is exported only as one");
    }
    handle.value = Descriptor::duplicate(buffer_.get()).release();
    handle.offset = range.offset;
  }

 private:
  void hand_to_device() {
    // The host may have written with no bracket open. A START for writing alone keeps those bytes.
    if (access_ == 0 && is_writable()) start(DMA_BUF_SYNC_WRITE);
    if (access_ != 0) sync(DMA_BUF_SYNC_END | std::exchange(access_, 0));
  }

  void start(std::uint64_t access) {
    sync(DMA_BUF_SYNC_START | access);
    access_ = access;
  }

  void sync(std::uint64_t flags) const {
    if (const int error = sync_ioctl(buffer_, flags)) {
      fail(ErrorCode::device, "the dma-buf's exporter refused to sync it: ", describe(error));
    }
  }

  const Descriptor buffer_;
  std::mutex mutex_;
  std::uint64_t access_ = 0;  ///< The open bracket's flags.
};

}  // namespace

Piece map_dma_buf(Descriptor buffer, Range range, bool cached) {
  Mapping mapping(buffer, 0, range.end());  // Some exporters ignore a mapping's offset.
  if (!mapping) {
    fail(errno == ENOMEM ? ErrorCode::out_of_memory : ErrorCode::unsupported,
         "cannot map the dma-buf: ", describe(),
         "; ask its exporter for memory that the processor may access");
  }
  return {std::make_shared<DmaBuf>(std::move(buffer), std::move(mapping), cached), range};
}

Piece import_dma_buf(const tbuf_handle& handle, std::uint64_t size, bool cached) {
  Descriptor buffer = Descriptor::duplicate(handle.value);
  // A dma-buf knows the request, and refuses one with no direction. Other files do not know it.
  const off_t total = sync_ioctl(buffer, 0) == EINVAL ? lseek(buffer.get(), 0, SEEK_END) : -1;
  if (total < 0) {
    fail(ErrorCode::invalid_argument, "descriptor ", handle.value,
         " is not a dma-buf; import a memfd as MemoryHandle::Type::memfd");
  }
  posix::require_room(handle, size, total);
  return map_dma_buf(std::move(buffer), {handle.offset, size}, cached);
}

}  // namespace tbuf::phys
