#include "backends/sim/ledger.h"

#include <algorithm>
#include <boost/icl/interval_map.hpp>
#include <boost/icl/right_open_interval.hpp>

namespace tbuf::sim {
namespace {

struct Mark {
  State state = State::unwritten;
  Label label;

  friend bool operator==(const Mark&, const Mark&) = default;
};

namespace icl = boost::icl;
using Interval = icl::right_open_interval<std::uint64_t>;

}  // namespace

struct Ledger::Marks {
  icl::interval_map<std::uint64_t, Mark, icl::partial_enricher, std::less, icl::inplace_identity,
                    icl::inter_section, Interval>
      map;
};

Ledger::Ledger(std::uint64_t size) : marks_(std::make_unique<Marks>()) {
  set({0, size}, State::unwritten);
}

Ledger::~Ledger() = default;

void Ledger::set(Range range, State state, const Label& label) {
  marks_->map.set({Interval(range.begin, range.end), Mark{state, label}});
}

Ledger::Run Ledger::first_run(Range range) const {
  const auto& [interval, mark] = *marks_->map.find(range.begin);
  return {{range.begin, std::min(range.end, interval.upper())}, mark.state, mark.label};
}

bool Ledger::has_unreadable(Range range) const {
  const auto [first, last] = marks_->map.equal_range(Interval(range.begin, range.end));
  return std::any_of(first, last, [](const auto& run) { return is_unreadable(run.second.state); });
}

Range Ledger::whole_run(std::uint64_t offset) const {
  const Interval& interval = marks_->map.find(offset)->first;
  return {interval.lower(), interval.upper()};
}

}  // namespace tbuf::sim
