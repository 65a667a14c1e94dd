#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>

namespace tbuf::detail {

/// For each stream, the sequence number of its last work that is known to come before some point.
/// Copies share their entries, so a copy costs the same for any number of streams.
class VectorClock {
 public:
  using Entries = std::map<std::uint64_t, std::uint64_t>;

  const Entries& entries() const {
    static const Entries& none = *new Entries;
    return entries_ ? *entries_ : none;
  }

  std::uint64_t at(std::uint64_t stream) const {
    const auto entry = entries().find(stream);
    return entry != entries().end() ? entry->second : 0;
  }

  /// Returns this clock, advanced to the point of `stream` and to that point's own `clock`. It
  /// leaves out the entries for which `still_matters(stream, sequence)` is false.
  template <class Matters>
  VectorClock after(std::uint64_t stream, std::uint64_t sequence, const VectorClock& clock,
                    Matters still_matters) const {
    Entries merged{{stream, sequence}};
    for (const Entries* side : {&entries(), &clock.entries()}) {
      for (const auto& [other, reached] : *side) {
        if (still_matters(other, reached)) merged[other] = std::max(merged[other], reached);
      }
    }
    VectorClock result;
    result.entries_ = std::make_shared<const Entries>(std::move(merged));
    return result;
  }

 private:
  std::shared_ptr<const Entries> entries_;
};

}  // namespace tbuf::detail
