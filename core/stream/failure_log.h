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
    std::uint64_t replaced_at = UINT64_MAX;  ///< Work with this serial is to write them anew.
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
  /// Logs what a completion callback of the work has thrown.
  std::vector<Orphan> add_callbacks_error(const Work& work, std::exception_ptr error);
  /// Work that is queued after this one will find what it writes.
  void note_coming_writes(const Work& work);
  /// The footprint's bytes have been written, so they are no longer a failed result.
  void note_write(const Footprint& footprint);

  // These report errors, and return the first. `next_serial` is that of work yet to be queued: the
  // work before it still fails if it reads a reported result.

  /// Reports the errors of all that `point` follows.
  std::exception_ptr take_up_to(const Work& point, std::uint64_t next_serial);
  std::exception_ptr take_for_reader(const Footprint& footprint, std::uint64_t next_serial);
  std::exception_ptr take_own(const Work& work, std::uint64_t next_serial);
  std::exception_ptr take_callbacks_error(const Work& point, std::uint64_t next_serial);
  /// Gives up the errors of a stream that has closed.
  std::vector<Orphan> take_orphans(std::uint64_t stream, std::uint64_t next_serial);

  /// Forgets the reported errors that no work can inherit. `may_have_work(after, before)` tells
  /// whether any unfinished work may have a serial between those two.
  template <class MayHaveWork>
  void forget_reported(MayHaveWork may_have_work) {
    failures_.remove_if([&](const Failure& failure) {
      return failure.is_reported() && !may_have_work(failure.serial, failure.reported_at);
    });
  }

 private:
  static constexpr std::uint64_t unreported = UINT64_MAX;

  struct Failure {
    bool is_reported() const { return reported_at != unreported; }
    bool precedes(const Work& work) const;
    bool feeds(const Footprint& footprint, std::uint64_t readers_serial = 0) const;
    void abandon(std::vector<Orphan>& orphans) const;

    std::uint64_t stream;
    std::uint64_t serial;
    std::exception_ptr error;
    std::vector<Result> results;
    /// For each stream, the sequence number of the first work that is this or follows it.
    std::map<std::uint64_t, std::uint64_t> reached;
    std::uint64_t reported_at = unreported;
    bool is_callbacks = false;
  };

  template <class Matches>
  std::exception_ptr take(std::uint64_t next_serial, Matches matches);
  void keep_to_limit(std::uint64_t stream, std::vector<Orphan>& orphans);

  std::list<Failure> failures_;  // The oldest comes first.
};

}  // namespace tbuf::detail
