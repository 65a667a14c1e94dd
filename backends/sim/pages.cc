#include "backends/sim/pages.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "backends/sim/mapping.h"

namespace tbuf::sim {
namespace {

constexpr std::uint64_t largest_to_share = std::uint64_t{256} << 10;
constexpr std::uint64_t shared_arena_size = std::uint64_t{8} << 20;

struct Arenas {
  std::mutex mutex;
  std::set<Arena*> all;
  std::weak_ptr<Arena> filling;  ///< Small allocations go here.
  /// During a fork, the file that holds the child's bytes. One file serves all arenas, since a
  /// process may have far more buffers than descriptors.
  std::shared_ptr<MemoryFile> copies;
};

// It is never destroyed, since static buffers may outlive it.
Arenas& arenas() {
  static Arenas& all = *new Arenas;
  return all;
}

}  // namespace

/// The mappings behind one large allocation, or many small ones. No page is given out twice. The
/// lock of the arenas guards `used`, `live` and the members for forks.
class Arena {
 public:
  Arena(std::uint64_t bytes, bool is_shared) : size(bytes) {
    if (size > largest_dense) return;
    file.reset();
    if (!is_shared) hidden.prefer_huge_pages();
  }

  Range first_data(Range range) const {
    if (!file || range.empty()) return range;
    const off_t data =
        lseek(file->descriptor(), static_cast<off_t>(file_offset + range.begin), SEEK_DATA);
    if (data < 0) return errno == ENXIO ? Range{} : range;
    const off_t hole = lseek(file->descriptor(), data, SEEK_HOLE);
    return range & Range{data - file_offset, hole - file_offset};
  }

  void copy_for_child(std::shared_ptr<MemoryFile>& copies) noexcept {
    try {
      if (!copies) copies = std::make_shared<MemoryFile>();
      const std::uint64_t offset = copies->extend(size);
      for (const auto& [begin, end] : live) copy_to(*copies, offset, {begin, end});
      copy_offset = offset;
    } catch (const std::exception&) {
      copy_offset.reset();
    }
  }

  void adopt_copy(const std::shared_ptr<MemoryFile>& copies) noexcept {
    if (copy_offset && visible.replace(copies->descriptor(), *copy_offset) &&
        unguarded.replace(copies->descriptor(), *copy_offset)) {
      if (file) file = copies;
      file_offset = *copy_offset;
      return;
    }
    visible.replace(-1, 0);
    unguarded.replace(-1, 0);
    was_lost = true;
  }

  const std::uint64_t size;
  /// It stays open only so that holes can be found.
  std::shared_ptr<MemoryFile> file = std::make_shared<MemoryFile>();
  std::uint64_t file_offset = file->extend(size);
  const Mapping visible{size, file->descriptor()};
  const Mapping unguarded{size, file->descriptor()};
  const Mapping hidden{size + size / 8};

  std::uint64_t used = 0;
  std::map<std::uint64_t, std::uint64_t> live;  ///< The beginning and end of each allocation.
  std::optional<std::uint64_t> copy_offset;     ///< Where `copy_for_child` put the bytes.
  bool was_lost = false;

 private:
  void copy_to(const MemoryFile& copies, std::uint64_t offset, Range rest) const {
    for (Range part; !(part = first_data(rest)).empty();) {
      const ssize_t written = pwrite(copies.descriptor(), unguarded.data() + part.begin,
                                     part.size(), static_cast<off_t>(offset + part.begin));
      if (written < 0 && errno != EINTR) fail_to_get(size);
      rest.begin = part.begin + std::max<ssize_t>(written, 0);
    }
  }
};

Pages::Pages(std::uint64_t size) {
  size = Range{0, size}.widened(page_size()).end;
  const bool shares = size <= largest_to_share;
  const std::lock_guard hold(arenas().mutex);
  if (shares) arena_ = arenas().filling.lock();
  if (!arena_ || arena_->was_lost || size > arena_->size - arena_->used) {
    arena_ = std::make_shared<Arena>(shares ? shared_arena_size : size, shares);
    if (shares) arenas().filling = arena_;
  }
  place_ = {arena_->used, arena_->used + size};
  arena_->used = place_.end;
  arena_->live.emplace(place_.begin, place_.end);
  arenas().all.insert(arena_.get());
  visible_ = arena_->visible.data() + place_.begin;
  unguarded_ = arena_->unguarded.data() + place_.begin;
  second_copy_ = arena_->hidden.data() + place_.begin;
  bits_ = arena_->hidden.data() + arena_->size + place_.begin / 8;
}

Pages::~Pages() {
  std::unique_lock hold(arenas().mutex);
  arena_->live.erase(place_.begin);
  if (arena_->live.empty()) {
    arenas().all.erase(arena_.get());
    if (arenas().filling.lock() == arena_) arenas().filling.reset();
    return;
  }
  hold.unlock();
  discard();
}

bool Pages::is_sparse() const { return arena_->size > largest_dense; }

// An allocation whose holes are looked for has its arena to itself.
Range Pages::first_data(Range range) const { return arena_->first_data(range); }

bool Pages::was_lost_in_fork() const { return arena_->was_lost; }

void Pages::discard() const {
  madvise(unguarded_, place_.size(), MADV_REMOVE);
  madvise(second_copy_, place_.size(), MADV_DONTNEED);
}

void copy_pages_for_child() noexcept {
  arenas().mutex.lock();
  for (Arena* arena : arenas().all) arena->copy_for_child(arenas().copies);
}

void finish_copying_pages(bool in_child) noexcept {
  if (in_child) {
    for (Arena* arena : arenas().all) arena->adopt_copy(arenas().copies);
  }
  arenas().copies.reset();
  arenas().mutex.unlock();
}

}  // namespace tbuf::sim
