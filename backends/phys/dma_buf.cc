#include "backends/phys/dma_buf.h"

#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <mutex>
#include <vector>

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
  /// Bytes that the host has begun to write through a block, and has not yet flushed.
  struct Write {
    const Block* block;
    Range range;
  };

  std::mutex mutex;
  std::uint64_t access = 0;  ///< The flags of the START that has had no END.
  std::vector<Write> writes;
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
    forget_writes({0, size()});
    if (bracket_->access != 0 && bracket_->writes.empty()) {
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

  void flush(const Rows& rows) override {
    const std::scoped_lock lock(bracket_->mutex);
    forget_writes(rows);
    write_back();
  }

  void invalidate(const Rows& rows) override { fetch(rows, false); }
  void prepare_modify(const Rows& rows) override { fetch(rows, true); }
  void prepare_write(const Rows& rows) override { fetch(rows, true); }

  void export_as(tbuf_handle& handle, Range range) override {
    if (handle.type != TBUF_HANDLE_DMA_BUF) {
      fail(ErrorCode::unsupported, "this memory is a dma-buf, and is exported only as one");
    }
    handle.value = Descriptor::duplicate(buffer_.get()).release();
    handle.offset = range.offset;
  }

 private:
  void fetch(const Rows& rows, bool will_write) {
    const std::scoped_lock lock(bracket_->mutex);
    // The START would discard what the host is writing elsewhere in the buffer.
    bracket_->writes.empty() ? end() : write_back();
    forget_writes(rows);
    const std::uint64_t access =
        will_write || !bracket_->writes.empty() ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ;
    sync(DMA_BUF_SYNC_START | access);
    bracket_->access = access;
    if (will_write) bracket_->writes.push_back({this, {rows.offset, rows.size}});
  }

  /// A write that failed is never flushed, so it also ends when its bytes are next fetched.
  void forget_writes(const Rows& rows) {
    std::erase_if(bracket_->writes, [&](const Bracket::Write& write) {
      return write.block == this && write.range.offset >= rows.offset &&
             write.range.end() <= rows.offset + rows.size;
    });
  }

  // A START for writing alone keeps what the host wrote with no such bracket open. It comes before
  // the END for reading, which discards dirty lines on Arm before Linux 5.19.
  void write_back() {
    const bool host_may_have_written = is_writable() || !bracket_->writes.empty();
    if (host_may_have_written && (bracket_->access & DMA_BUF_SYNC_WRITE) == 0) {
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
