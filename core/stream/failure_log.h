#pragma once

#include <list>
#include <map>

#include "core/stream/work.h"

namespace tbuf::detail {

/// The one owner of the errors of queued work. It keeps each until it has been reported once, and
/// knows which bytes and which later work the error spoils. The caller guards it.
class FailureLog {
 public:
  /// Bytes that failed work was to write.
  struct Result {
    explicit Result(const Use& use)
        : bytes(use.footprint), memory(use.memory), is_borrowed(use.memory->is_borrowed()) {}

    Footprint bytes;
    std::weak_ptr<Memory> memory;
    bool is_borrowed;  ///< Such bytes outlast their Memory. Any others may be allocated again.
  };

  /// An error that no wait can report any more, which the memory's next use is to throw.
  struct Orphan {
    std::weak_ptr<Memory> memory;
    std::exception_ptr error;
  };

  bool empty() const { return failures_.empty(); }

  /// Returns the error of earlier work whose result `work` reads, if there is one.
  std::exception_ptr error_that_feeds(const Work& work) const;

  /// Call this once for all work, after that which it follows. It logs the work's error.
  void note_end(const Work& work, std::vector<Orphan>& orphans);
  /// Logs an error that is found after the work has ended.
  void add(const Work& work, std::exception_ptr error, std::vector<Result> results);
  /// The footprint's bytes have been written, so they are no longer a failed result.
  void note_write(const Footprint& footprint);

  // These report errors, and return the first. `next_serial` is that of work yet to be queued: the
  // work before it still fails if it reads a reported result.

  /// Reports the errors of all that `point` follows.
  std::exception_ptr take_up_to(const Work& point, std::uint64_t next_serial);
  std::exception_ptr take_for_reader(const Footprint& footprint, std::uint64_t next_serial);
  std::exception_ptr take_own(const Work& work, std::uint64_t next_serial);
  /// Gives up the errors of a stream that has closed.
  std::vector<Orphan> take_orphans(std::uint64_t stream, std::uint64_t next_serial);

  bool has_reported() const;
  /// Forgets the reported errors that work from `oldest_serial` on cannot inherit.
  void forget_reported(std::uint64_t oldest_serial);

 private:
  static constexpr std::uint64_t unreported = UINT64_MAX;

  struct Failure {
    bool is_reported() const { return reported_at != unreported; }
    bool precedes(const Work& work) const;
    bool feeds(const Footprint& footprint) const;
    void abandon(std::vector<Orphan>& orphans) const;

    std::uint64_t stream;
    std::uint64_t serial;
    std::exception_ptr error;
    std::vector<Result> results;
    /// For each stream, the sequence number of the first work that is this or follows it.
    std::map<std::uint64_t, std::uint64_t> reached;
    std::uint64_t reported_at = unreported;
  };

  template <class Matches>
  std::exception_ptr take(std::uint64_t next_serial, Matches matches);
  void keep_to_limit(std::uint64_t stream, std::vector<Orphan>& orphans);

  std::list<Failure> failures_;  // The oldest comes first.
};

}  // namespace tbuf::detail
