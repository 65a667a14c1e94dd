#pragma once

#include <cstdint>
#include <memory>

#include "backends/sim/runs.h"

namespace tbuf::sim {

/// Finds the host's writes to bytes that queued work reads and none writes, by keeping a copy of
/// them. Their pages stay open, so the program may hand them or their neighbours to a system call.
class SteadyBytes {
 public:
  /// `copy` has room for as many bytes.
  SteadyBytes(const std::uint8_t* bytes, std::uint8_t* copy);
  ~SteadyBytes();

  /// Returns from the first to the last byte that has changed, in the first run that has any. No
  /// change is found twice.
  Range take_changes(const Runs& runs);

  /// These two bracket each use by queued work.
  void add(const Runs& runs, bool writes);
  void remove(const Runs& runs, bool writes);

 private:
  struct Counts;

  void keep(Range range) const;

  const std::uint8_t* const bytes_;
  std::uint8_t* const copy_;
  const std::unique_ptr<Counts> counts_;
};

}  // namespace tbuf::sim
