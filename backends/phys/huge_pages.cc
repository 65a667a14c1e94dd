// phys:hugetlb?page=..: the kernel's pool of huge pages.
#include <unistd.h>

#include <bit>
#include <list>

#include "backends/phys/free_list.h"
#include "backends/phys/huge_block.h"
#include "backends/posix/fork_safe_mutex.h"

namespace tbuf::phys {
namespace {

constexpr std::uint64_t default_page_size = 2 << 20;

std::string pool_folder(std::uint64_t page_size) {
  return system_path(concat("/sys/kernel/mm/hugepages/hugepages-", page_size / 1024, "kB"));
}

std::string describe_pool(std::uint64_t page_size) {
  return concat("Huge pages of ", page_size / 1024, " KiB");
}

/// Why the pool cannot be used. Empty if it can.
std::string why_no_pool(std::uint64_t page_size) {
  const std::string folder = pool_folder(page_size);
  if (!exists(folder)) {
    return concat("the kernel has no huge pages of ", page_size / 1024,
                  " KiB; set page= to a size in /sys/kernel/mm/hugepages, or boot a kernel with "
                  "CONFIG_HUGETLBFS");
  }
  if (read_text(folder + "/nr_hugepages") == "0" &&
      read_text(folder + "/nr_overcommit_hugepages").value_or("0") == "0") {
    return concat("no huge pages are reserved; as root, run `echo 64 > ", folder, "/nr_hugepages`");
  }
  return {};
}

/// Small buffers share a page. A larger one has pages of its own, and leaves their tail unused.
class HugePages : public Source {
 public:
  explicit HugePages(std::uint64_t page_size)
      : Source(describe_pool(page_size), cache::granule()), page_size_(page_size) {}

  bool has_addresses() const override { return HugeBlock::are_addresses_shown(); }

  Piece allocate(std::uint64_t size) override {
    const std::scoped_lock lock(mutex_);
    for (Chunk& chunk : chunks_) {
      if (!is_open_to_more(chunk)) continue;
      if (const auto offset = chunk.free.find(size)) return chunk.take(*offset, size);
    }
    std::erase_if(chunks_, [](const Chunk& chunk) { return chunk.pieces == 0; });
    const std::uint64_t count = (size - 1) / page_size_ + 1;
    const std::shared_ptr<HugeBlock> block = HugeBlock::create(page_size_, count);
    if (!block) {
      const std::string folder = pool_folder(page_size_);
      fail(ErrorCode::out_of_memory, size, " bytes take ", count, " huge pages, and ",
           read_text(folder + "/free_hugepages").value_or("0"),
           " are free; free some buffers, or raise ", folder, "/nr_hugepages");
    }
    chunks_.push_back({block, FreeList(0, block->size(), allocation_unit())});
    return chunks_.back().take(0, size);
  }

  void release(const Piece& piece) override {
    const std::scoped_lock lock(mutex_);
    const auto chunk = std::ranges::find_if(
        chunks_, [&](const Chunk& candidate) { return candidate.block == piece.block; });
    // Whoever holds the descriptor of an exported piece may still be using its bytes.
    if (!chunk->block->was_exported(piece.range.offset)) {
      chunk->free.give_back(piece.range.offset, piece.range.size);
    }
    if (--chunk->pieces != 0) return;
    // The last page is kept, or a loop that makes and frees one buffer would zero it every time.
    const bool kept = chunks_.size() == 1 && chunk->free.largest() == page_size_;
    if (!kept) chunks_.erase(chunk);
  }

  Piece reach(Extent extent) override {
    const std::scoped_lock lock(mutex_);
    for (const Chunk& chunk : chunks_) {
      if (const auto offset = chunk.block->find(extent)) {
        return {chunk.block, {*offset, extent.size}};
      }
    }
    fail(ErrorCode::unsupported, "the ", extent.size, " bytes at ", Hex{extent.address},
         " are not all inside huge pages that this device holds; open a URI whose region holds "
         "them, or import their memfd");
  }

 private:
  struct Chunk {
    std::shared_ptr<HugeBlock> block;
    FreeList free;
    std::size_t pieces = 0;
    pid_t owner = getpid();

    Piece take(std::uint64_t offset, std::uint64_t size) {
      free.take(offset, size);
      ++pieces;
      return {block, {offset, size}};
    }
  };

  /// A forked child shares its parent's pages, and leaves their free parts to the parent.
  bool is_open_to_more(const Chunk& chunk) const {
    return chunk.block->size() == page_size_ && chunk.owner == getpid();
  }

  const std::uint64_t page_size_;
  posix::ForkSafeMutex mutex_;
  std::list<Chunk> chunks_;
};

}  // namespace

void list_huge_pages(const plugin::DeviceList& list) {
  list.add("hugetlb", describe_pool(default_page_size), why_no_pool(default_page_size));
}

std::unique_ptr<Source> open_huge_pages(const plugin::Uri& uri) {
  const std::uint64_t page_size = uri.number("page").value_or(default_page_size);
  if (!std::has_single_bit(page_size) || page_size <= posix::page_size()) {
    fail(ErrorCode::invalid_argument, "page is ", page_size,
         ", which is not the size of a huge page, such as 2M or 1G");
  }
  cache::require_maintenance();
  const std::string reason = why_no_pool(page_size);
  if (!reason.empty()) fail(ErrorCode::unavailable, reason);
  return std::make_unique<HugePages>(page_size);
}

}  // namespace tbuf::phys
