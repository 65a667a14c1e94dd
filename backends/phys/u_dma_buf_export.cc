#include "backends/phys/u_dma_buf_export.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <list>
#include <mutex>

#include "backends/phys/file_watch.h"

namespace tbuf::phys {
namespace {

/// The argument of U_DMA_BUF_IOCTL_EXPORT, as the driver's u-dma-buf-ioctl.h lays it out.
struct ExportRequest {
  std::uint64_t open_flags;
  std::uint64_t size;
  std::uint64_t offset;
  std::uint64_t address;
  int descriptor;
};
constexpr unsigned long export_request = _IOWR('U', 10, ExportRequest);

/// The pieces that their buffers have left, and that a dma-buf still reaches.
class LentPieces {
 public:
  static LentPieces& instance() {
    static LentPieces& pieces = *new LentPieces;
    return pieces;
  }

  void add(const std::shared_ptr<Region>& region, const Piece& piece, const Descriptor& dma_buf) {
    const std::scoped_lock lock(mutex_);
    loans_.push_back({region, piece, FileWatch(dma_buf)});
  }

  void release_ended() {
    const std::scoped_lock lock(mutex_);
    for (auto loan = loans_.begin(); loan != loans_.end();) {
      const bool has_ended = loan->watch.has_ended();
      if (has_ended) loan->region->release(loan->piece);
      loan = has_ended ? loans_.erase(loan) : std::next(loan);
    }
  }

 private:
  struct Loan {
    std::shared_ptr<Region> region;
    Piece piece;
    FileWatch watch;
  };

  posix::ForkSafeMutex mutex_;
  std::list<Loan> loans_;
};
[[maybe_unused]] const LentPieces& lent_pieces_at_load = LentPieces::instance();

}  // namespace

ExportingRegion::ExportingRegion(std::shared_ptr<Region> region, Descriptor file)
    : Source(region->description(), region->sync_granularity()),
      region_(std::move(region)),
      file_(std::move(file)) {}

Piece ExportingRegion::allocate(std::uint64_t size) {
  LentPieces::instance().release_ended();
  const std::uint64_t page = posix::page_size();
  if (size < page || size >= physical_address_limit) return region_->allocate(size);
  return region_->allocate_aligned(round_up(size, page), page);
}

void ExportingRegion::release(const Piece& piece) {
  const std::scoped_lock lock(mutex_);
  if (const auto exported = dma_bufs_.extract(piece.range.offset)) {
    LentPieces::instance().add(region_, piece, exported.mapped());
  } else {
    region_->release(piece);
  }
}

void ExportingRegion::export_as(tbuf_handle& handle, const Piece& piece) {
  if (handle.type != TBUF_HANDLE_DMA_BUF) {
    fail(ErrorCode::unsupported, "u-dma-buf's memory is exported only as a dma-buf");
  }
  if (piece.range.size < posix::page_size()) {
    fail(ErrorCode::unsupported, "a buffer of ", piece.range.size,
         " bytes shares its page with others; allocate at least ", posix::page_size(),
         " bytes, and export a view of them");
  }
  const std::scoped_lock lock(mutex_);
  auto entry = dma_bufs_.find(piece.range.offset);
  if (entry == dma_bufs_.end()) {
    entry = dma_bufs_.emplace(piece.range.offset, make_dma_buf(piece.range)).first;
  }
  handle.value = Descriptor::duplicate(entry->second.get()).release();
  handle.offset = 0;
}

Descriptor ExportingRegion::make_dma_buf(Range range) const {
  // With O_SYNC, the dma-buf's mappings are uncached as the region's own is.
  const int flags = O_RDWR | O_CLOEXEC | (fcntl(file_.get(), F_GETFL) & O_SYNC);
  ExportRequest request{static_cast<std::uint64_t>(flags), range.size, range.offset};
  if (ioctl(file_.get(), export_request, &request) == 0) return Descriptor(request.descriptor);
  const bool is_too_old = errno == ENOTTY;
  fail(is_too_old ? ErrorCode::unsupported : ErrorCode::io,
       "u-dma-buf cannot export a dma-buf: ", describe(),
       is_too_old ? "; that takes its release 5 or later, built with export" : "");
}

}  // namespace tbuf::phys
