#include "backends/sim/steady_bytes.h"

#include <boost/icl/interval_map.hpp>
#include <boost/icl/right_open_interval.hpp>
#include <cstring>

#include "backends/sim/changes.h"

namespace tbuf::sim {
namespace {

/// A byte's count is its readers plus this much for each writer.
constexpr std::uint64_t one_writer = std::uint64_t{1} << 32;

bool is_steady(std::uint64_t count) { return 0 < count && count < one_writer; }

}  // namespace

struct SteadyBytes::Counts {
  using Interval = boost::icl::right_open_interval<std::uint64_t>;

  /// Calls `visit(part, count)` for the parts of `run` that any work uses.
  template <class Visit>
  void for_each_used(Range run, const Visit& visit) const {
    const auto [first, last] = map.equal_range(Interval(run.begin, run.end));
    for (auto part = first; part != last; ++part) {
      visit(run & Range{part->first.lower(), part->first.upper()}, part->second);
    }
  }

  boost::icl::interval_map<std::uint64_t, std::uint64_t, boost::icl::partial_absorber, std::less,
                           boost::icl::inplace_plus, boost::icl::inter_section, Interval>
      map;
};

SteadyBytes::SteadyBytes(const std::uint8_t* bytes, std::uint8_t* copy)
    : bytes_(bytes), copy_(copy), counts_(std::make_unique<Counts>()) {}

SteadyBytes::~SteadyBytes() = default;

void SteadyBytes::keep(Range range) const {
  std::memcpy(copy_ + range.begin, bytes_ + range.begin, range.size());
}

Range SteadyBytes::take_changes(const Runs& runs) {
  Range first;
  runs.for_each_in(runs.extent(), [&](Range run) {
    counts_->for_each_used(run, [&](Range part, std::uint64_t count) {
      Range changed;
      if (is_steady(count)) add_changes(changed, part, bytes_ + part.begin, copy_ + part.begin);
      keep(changed);
      if (first.empty()) first = changed;
    });
  });
  return first;
}

void SteadyBytes::add(const Runs& runs, bool writes) {
  runs.for_each_in(runs.extent(), [&](Range run) {
    counts_->map.add({Counts::Interval(run.begin, run.end), writes ? one_writer : 1});
    counts_->for_each_used(run, [&](Range part, std::uint64_t count) {
      if (count == 1) keep(part);
    });
  });
}

void SteadyBytes::remove(const Runs& runs, bool writes) {
  runs.for_each_in(runs.extent(), [&](Range run) {
    counts_->map.subtract({Counts::Interval(run.begin, run.end), writes ? one_writer : 1});
    counts_->for_each_used(run, [&](Range part, std::uint64_t count) {
      if (writes && is_steady(count)) keep(part);
    });
  });
}

}  // namespace tbuf::sim
