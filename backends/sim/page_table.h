#pragma once

#include <cstdint>
#include <vector>

#include "backends/sim/mapping.h"
#include "backends/sim/runs.h"

namespace tbuf::sim {

enum class Protection : std::uint8_t { open, read_only, closed };

/// How each page of the program's mapping is protected. A page may end up less protected than was
/// asked: when traps do not work, or when the process's mappings are cut into too many pieces.
class PageTable {
 public:
  PageTable(std::uint8_t* first_page, std::uint64_t size);
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;
  ~PageTable();

  std::uint64_t page_count() const { return pages_.size(); }
  std::uint64_t page_of(std::uint64_t offset) const { return offset / page_size_; }
  Range bytes_of(std::uint64_t page) const { return bytes_of(Range{page, page + 1}); }
  Range bytes_of(Range pages) const {
    return {pages.begin * page_size_, std::min(size_, pages.end * page_size_)};
  }

  /// Visits the pages that hold the runs, with neighbours joined into one range of page numbers.
  template <class Visit>
  void for_each_stretch(const Runs& runs, const Visit& visit) const {
    runs.for_each_stretch(
        page_size_, [&](Range bytes) { visit(Range{page_of(bytes.begin), page_of(bytes.end)}); });
  }

  template <class Visit>
  void for_each_page(const Runs& runs, const Visit& visit) const {
    for_each_stretch(runs, [&](Range pages) {
      for (std::uint64_t page = pages.begin; page < pages.end; ++page) visit(page);
    });
  }

  Protection at(std::uint64_t page) const { return pages_[page]; }
  /// It grows whenever a closed page opens.
  std::uint64_t opening_count() const { return opening_count_; }

  void set(Range pages, Protection protection);
  /// Opens every page for good.
  void stand_down();

  /// Gives each page the protection `choose(page)`. Neighbours that change alike take one call.
  template <class Choose>
  void set_each(Range pages, const Choose& choose) {
    Range changing;
    Protection coming = Protection::open;
    for (std::uint64_t page = pages.begin; page < pages.end; ++page) {
      const Protection chosen = choose(page);
      if (chosen == pages_[page]) continue;
      if (page != changing.end || chosen != coming) {
        set(changing, coming);
        changing.begin = page;
        coming = chosen;
      }
      changing.end = page + 1;
    }
    set(changing, coming);
  }

  /// Protects the pages again after they were mapped anew.
  void restore();

 private:
  void open_all() { set({0, page_count()}, Protection::open); }
  bool protect(Range pages, Protection protection) const;
  std::int64_t added_edges(Range pages, Protection protection) const;

  const std::uint64_t page_size_ = page_size();
  std::uint8_t* const first_page_;
  const std::uint64_t size_;
  std::vector<Protection> pages_;
  std::uint64_t opening_count_ = 0;
  bool has_stood_down_ = false;
};

}  // namespace tbuf::sim
