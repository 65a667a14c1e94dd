#include "backends/phys/dma_buf.h"

#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <mutex>
#include <utility>

#include "backends/posix/fork_safe_mutex.h"
#include "backends/posix/inode_table.h"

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
/// whole buffer at each. Callers sync in any order, so all imports of a dma-buf share one bracket.
struct Bracket {
  posix::ForkSafeMutex mutex;
  std::uint64_t access = 0;  ///< The flags of the START that has had no END.
  std::size_t writers = 0;   ///< The writes that have been prepared and not finished.
};

posix::InodeTable<Bracket>& brackets = *new posix::InodeTable<Bracket>;

/// An END for writing may copy all of the host's bytes over the device's, as it does where the
/// kernel bounces a buffer through swiotlb. So it comes only after the host wrote.
class DmaBuf : public Block {
 public:
  DmaBuf(Descriptor buffer, Mapping mapping, bool cached)
      : Block(std::move(mapping), cached),
        buffer_(std::move(buffer)),
        bracket_(brackets.share(buffer_.identity(0), [] { return std::make_shared<Bracket>(); })) {}

  ~DmaBuf() override {
    const std::scoped_lock lock(bracket_->mutex);
    if (bracket_->access != 0 && bracket_->writers == 0) {
      sync_ioctl(buffer_, DMA_BUF_SYNC_END | std::exchange(bracket_->access, 0));
    }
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
    const std::scoped_lock lock(bracket_->mutex);
    is_writable() ? write_back() : end();
  }

  void invalidate(const Rows& /*rows*/) override { fetch(false); }
  void prepare_modify(const Rows& /*rows*/) override { fetch(true); }
  void prepare_write(const Rows& /*rows*/) override { fetch(true); }

  void finish_write(const Rows& /*rows*/) override {
    const std::scoped_lock lock(bracket_->mutex);
    --bracket_->writers;
    write_back();
  }

  void export_as(tbuf_handle& handle, Range range) override {
    if (handle.type != TBUF_HANDLE_DMA_BUF) {
      fail(ErrorCode::unsupported, "this memory is a dma-buf, and is exported only as one");
    }
    handle.value = Descriptor::duplicate(buffer_.get()).release();
    handle.offset = range.offset;
  }

 private:
  void fetch(bool will_write) {
    const std::scoped_lock lock(bracket_->mutex);
    // The START would discard what the host is writing elsewhere in the buffer.
    bracket_->writers > 0 ? write_back() : end();
    const std::size_t writers = bracket_->writers + (will_write ? 1 : 0);
    const std::uint64_t access = writers > 0 ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ;
    sync(DMA_BUF_SYNC_START | access);
    bracket_->access = access;
    bracket_->writers = writers;
  }

  // A START for writing alone keeps what the host wrote with no such bracket open. It comes before
  // the END for reading, which discards dirty lines on Arm before Linux 5.19.
  void write_back() {
    if ((bracket_->access & DMA_BUF_SYNC_WRITE) == 0) {
      sync(DMA_BUF_SYNC_START | DMA_BUF_SYNC_WRITE);
      sync(DMA_BUF_SYNC_END | DMA_BUF_SYNC_WRITE);
    }
    end();
  }

  void end() {
    if (bracket_->access != 0) sync(DMA_BUF_SYNC_END | std::exchange(bracket_->access, 0));
  }

  void sync(std::uint64_t flags) const {
    if (const int error = sync_ioctl(buffer_, flags)) {
      fail(ErrorCode::device, "the dma-buf's exporter refused to sync it: ", describe(error));
    }
  }

  const Descriptor buffer_;
  const std::shared_ptr<Bracket> bracket_;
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
