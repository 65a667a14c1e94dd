#include "backends/sim/page_table.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <span>

#include "backends/sim/traps.h"

namespace tbuf::sim {
namespace {

/// Each edge between two protections costs the process a mapping. This is half of Linux's usual
/// limit, which leaves the rest to the program.
constexpr std::int64_t most_edges = 32768;
std::atomic<std::int64_t> edge_count{0};

}  // namespace

PageTable::PageTable(std::uint8_t* first_page, std::uint64_t size)
    : first_page_(first_page), size_(size), pages_(page_of(size + page_size_ - 1)) {}

PageTable::~PageTable() { open_all(); }

bool PageTable::protect(Range pages, Protection protection) const {
  const int rights = protection == Protection::closed      ? PROT_NONE
                     : protection == Protection::read_only ? PROT_READ
                                                           : PROT_READ | PROT_WRITE;
  return mprotect(first_page_ + pages.begin * page_size_, pages.size() * page_size_, rights) == 0;
}

std::int64_t PageTable::added_edges(Range pages, Protection protection) const {
  const Protection before = pages.begin > 0 ? pages_[pages.begin - 1] : Protection::open;
  const Protection after = pages.end < page_count() ? pages_[pages.end] : Protection::open;
  std::int64_t added = std::int64_t{before != protection} + std::int64_t{after != protection};
  Protection last = before;
  for (std::uint64_t page = pages.begin; page < pages.end; last = pages_[page++]) {
    added -= pages_[page] != last ? 1 : 0;
  }
  return added - (last != after ? 1 : 0);
}

void PageTable::set(Range pages, Protection protection) {
  if (pages.empty()) return;
  if (has_stood_down_ || !traps_work()) protection = Protection::open;
  const std::span chosen = std::span(pages_).subspan(pages.begin, pages.size());
  if (std::ranges::count(chosen, protection) == std::ssize(chosen)) return;
  const std::int64_t added = added_edges(pages, protection);
  if ((added <= 0 || edge_count + added <= most_edges) && protect(pages, protection)) {
    edge_count += added;
    opening_count_ += protection != Protection::closed ? 1 : 0;
    std::ranges::fill(chosen, protection);
  } else if (pages.size() < page_count() || protection != Protection::open) {
    open_all();
  } else {
    detail::print_from_sim("the kernel refuses to open a guarded page; add ?traps=0 to the URI");
    std::abort();
  }
}

void PageTable::stand_down() {
  has_stood_down_ = true;
  open_all();
}

void PageTable::restore() {
  for (auto first = pages_.begin(); first != pages_.end();) {
    const auto end = std::find_if(first, pages_.end(), [&](auto other) { return other != *first; });
    const Range pages{static_cast<std::uint64_t>(first - pages_.begin()),
                      static_cast<std::uint64_t>(end - pages_.begin())};
    if (*first != Protection::open) protect(pages, *first);
    first = end;
  }
}

}  // namespace tbuf::sim
