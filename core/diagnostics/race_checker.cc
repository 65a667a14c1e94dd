#include "core/diagnostics/race_checker.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "core/diagnostics/access_watch.h"
#include "core/diagnostics/contents_watches.h"
#include "core/diagnostics/vector_clock.h"
#include "core/diagnostics/watched_use.h"
#include "core/stream/completion.h"
#include "core/stream/observer.h"

namespace tbuf::detail::race_checker {
namespace {

/// Work that counts as running. So that no report depends on timing, work that concerns a sanitizer
/// counts until the program has waited for it, and any other until it ends.
struct Record : std::enable_shared_from_this<Record> {
  bool follows(const Record& other) const {
    return (other.stream == stream ? sequence : clock.at(other.stream)) >= other.sequence;
  }

  std::string label;
  OriginRef origin;  ///< Only checked work has one.
  std::shared_ptr<const Backlog> backlog;
  std::uint64_t stream = 0;
  std::uint64_t sequence = 0;
  VectorClock clock;
  bool is_checked = false;  ///< It concerns a sanitizer, or follows work that does.
  bool is_running = true;
  std::vector<WatchedUse> uses;
};

using RecordRef = std::shared_ptr<Record>;

/// A use that is ending. The backend is told of that outside the lock.
struct Ending {
  WorkRef work;
  WatchedUse* use;
  MemoryRef memory;  ///< This is null if the memory's own end is the cause.
  /// This may be the last reference. Its end makes endings too, so it must outlast the round.
  MemoryRef pointee{};
};

Record* record_of(const Work& work) { return static_cast<Record*>(work.observers_record.get()); }

/// Tells the backends, and fails the work in which they find a fault. Returns the first such work.
WorkRef end_uses(std::vector<Ending>& endings) noexcept {
  WorkRef first;
  for (auto& [work, use, memory, pointee] : endings) {
    try {
      const ActingFor acting(record_of(*work)->origin);
      use->end(work->label);
    } catch (...) {
      std::vector<FailureLog::Result> results;
      for (const WatchedUse& each : record_of(*work)->uses) results.push_back(each.result);
      fail_late(*work, current_error_of(*work), std::move(results));
      if (!first) first = work;
    }
    pointee = std::move(use->pointee.memory);
  }
  return first;
}

class RaceChecker final : public Observer {
 public:
  // It is never destroyed, so that static buffers may outlive main.
  static RaceChecker& instance() {
    static RaceChecker& checker = *new RaceChecker;
    return checker;
  }

  void count_devices(int change) {
    const std::scoped_lock lock(mutex_);
    device_count_ += change;
    current = device_count_ > 0 ? this : nullptr;
    // No blocking call is heard of any more, so none would find its bytes as they should be.
    if (device_count_ == 0) contents_.disturb_all();
  }

  void queued(Work& work) override;
  void run(const Work& work, const ExecutionContext& context) override;
  void ended(const Work& work) noexcept override;
  bool counts_as_running(const Work& work) noexcept override;
  WorkRef host_knows(const Work& work) noexcept override;
  WorkRef host_accesses(const Footprint& footprint) noexcept override;
  void check_access(const Footprint& footprint) override {
    AccessWatch::note_host_access(footprint);
  }

 private:
  using Round = std::pair<unsigned, std::uint64_t>;  // It is a fork generation, and a number.

  /// Calls `change(endings)` under the lock, and then ends those uses. It returns when the backends
  /// have also heard of the uses that other threads began to end earlier.
  template <class Change>
  WorkRef with_endings(Change change) noexcept {
    std::vector<Ending> endings;
    std::unique_lock<std::mutex> lock(mutex_);
    change(endings);
    const Round round{fork_generation(), ++round_count_};
    WorkRef faulty;
    if (!endings.empty()) {
      rounds_.insert(round);
      lock.unlock();
      faulty = end_uses(endings);
      lock.lock();
      rounds_.erase(round);
      round_ended_.notify_all();
    }
    // A forked child does not wait for its parent's threads.
    while (rounds_.lower_bound({round.first, 0}) != rounds_.lower_bound(round))
      round_ended_.wait(lock);
    return faulty;
  }

  void order(Record& record, const Work& work) const;
  void check_for_races(const Record& record) const;
  void add(const RecordRef& record, Work& work);
  void observe(const Record& known, std::vector<Ending>& endings);
  void stop_running(std::uint64_t stream, std::uint64_t sequence, std::vector<Ending>& endings);
  static void before_memory_ends(Memory& memory) noexcept;

  ForkSafeMutex mutex_;
  std::set<Round> rounds_;  // In these, a thread is telling backends of some endings.
  std::uint64_t round_count_ = 0;
  Condition round_ended_;
  int device_count_ = 0;
  std::map<std::uint64_t, std::deque<RecordRef>> running_;  // By stream, with the oldest first.
  DependencyTracker<Record> tracker_;
  ContentsWatches contents_;
  std::map<std::pair<const Memory*, WatchedUse*>, WorkRef> open_uses_;  // They have yet to end.
};

/// Gives the record its clock, from the work before it on its stream and from its dependencies.
void RaceChecker::order(Record& record, const Work& work) const {
  const auto still_runs = [this](std::uint64_t stream, std::uint64_t sequence) {
    const auto found = running_.find(stream);
    return found != running_.end() && found->second.front()->sequence <= sequence;
  };
  const auto follow = [&](const Record& earlier) {
    record.is_checked = record.is_checked || (earlier.is_checked && earlier.is_running);
    if (record.follows(earlier) || !earlier.is_running) return;
    record.clock = record.clock.after(earlier.stream, earlier.sequence, earlier.clock, still_runs);
  };
  if (const auto own = running_.find(record.stream); own != running_.end()) {
    record.clock = own->second.back()->clock;
    follow(*own->second.back());
  }
  for (const WorkRef& earlier : work.dependencies) {
    if (record_of(*earlier) != nullptr) follow(*record_of(*earlier));
  }
  for (const Footprint& bytes : work.after_conflicts) tracker_.for_each_conflict(bytes, follow);
}

void RaceChecker::check_for_races(const Record& record) const {
  for (const WatchedUse& mine : record.uses) {
    tracker_.for_each_conflict(mine.result.bytes, [&](const Record& other) {
      if (record.follows(other) || (!record.is_checked && !other.is_checked)) return;
      for (const WatchedUse& theirs : other.uses) {
        if ((mine.span.writes() || theirs.span.writes()) &&
            mine.result.bytes.overlaps(theirs.result.bytes)) {
          report_race(mine, record.label, theirs, other.label, other.origin);
        }
      }
    });
  }
}

void RaceChecker::queued(Work& work) {
  const auto record = std::make_shared<Record>();
  record->label = work.label;
  record->backlog = work.backlog;
  record->stream = work.stream();
  record->sequence = work.sequence;
  record->is_checked = work.backlog->is_sanitizers;
  record->uses.reserve(work.uses.size());
  for (const Use& use : work.uses) {
    record->is_checked =
        record->uses.emplace_back(use).concerns_a_sanitizer() || record->is_checked;
  }
  // A vendor's stream does not tell when the work runs, so its destinations cannot hold poison.
  const bool poisons = record->is_checked && !work.backlog->is_vendors;
  std::unique_lock<std::mutex> lock(mutex_);
  order(*record, work);
  lock.unlock();
  if (record->is_checked && !work.uses.empty()) {
    record->origin = std::make_shared<const Origin>(Origin{work.label + " was queued"});
  }
  const ActingFor acting(record->origin);
  lock.lock();
  check_for_races(*record);
  lock.unlock();
  AccessWatch::check_reads(work.uses);
  for (WatchedUse& use : record->uses) {
    const bool may_watch = use.span.writes() ? poisons : record->is_checked;
    if (record->is_checked) use.find_file();
    if (may_watch && use.needs_contents_watched()) use.contents.emplace(use.span);
  }
  auto next = record->uses.begin();
  try {
    for (; next != record->uses.end(); ++next) next->begin(work.label);
    AccessWatch::note_writes(work.uses);
  } catch (const Error&) {
    tbuf_error ignored;
    for (auto begun = record->uses.begin(); begun != next; ++begun) {
      plugin::guard(&ignored, [&] { begun->end(work.label); });
    }
    throw;
  }
  add(record, work);
}

/// The scheduler is asked, since work that was queued before the checker began has no record.
bool has_unfinished_conflict(const Footprint& bytes) {
  Scheduler& scheduler = Scheduler::instance();
  const std::vector<WorkRef> conflicts = scheduler.conflicts(scheduler.lock(), bytes);
  return !std::ranges::all_of(conflicts, &Work::is_finished);
}

void RaceChecker::add(const RecordRef& record, Work& work) {
  std::vector<ContentsWatch*> undisturbed;
  for (WatchedUse& use : record->uses) {
    if (use.contents && !has_unfinished_conflict(use.result.bytes)) {
      undisturbed.push_back(&*use.contents);
    }
  }
  with_endings([&](std::vector<Ending>& endings) {
    work.observers_record = record;
    for (WatchedUse& use : record->uses) {
      tracker_.add(use.result.bytes, record->stream, record.get());
      open_uses_[{use.span.memory, &use}] = work.shared_from_this();
      use.span.memory->before_end = before_memory_ends;
    }
    contents_.add(record->uses);
    // Behind this wait, the program may queue work of its own on the vendor's stream.
    if (work.backlog->is_vendors && !work.dependencies.empty()) contents_.disturb_all();
    for (ContentsWatch* contents : undisturbed) contents->start();
    std::deque<RecordRef>& own = running_[record->stream];
    own.push_back(record);
    // Queueing waits for room, so the program knows that work this far back is complete.
    const RecordRef oldest = own.front();
    if (own.size() > Scheduler::backlog_limit && work.backlog->finished >= oldest->sequence) {
      observe(*oldest, endings);
    }
  });
}

void RaceChecker::run(const Work& work, const ExecutionContext& context) {
  Record& record = *record_of(work);
  const auto tell_watches = [&](void (ContentsWatch::*news)()) {
    for (WatchedUse& use : record.uses) {
      if (!use.contents) continue;
      const std::scoped_lock lock(mutex_);
      (*use.contents.*news)();
    }
  };
  const ActingFor acting(record.origin);
  tell_watches(&ContentsWatch::before_run);
  work.body(context);
  tell_watches(&ContentsWatch::after_run);
}

void RaceChecker::ended(const Work& work) noexcept {
  if (record_of(work)->is_checked) return;
  with_endings([&](auto& endings) { stop_running(work.stream(), work.sequence, endings); });
}

bool RaceChecker::counts_as_running(const Work& work) noexcept {
  const std::scoped_lock lock(mutex_);
  return record_of(work)->is_running;
}

WorkRef RaceChecker::host_knows(const Work& work) noexcept {
  return with_endings([&](auto& endings) { observe(*record_of(work), endings); });
}

WorkRef RaceChecker::host_accesses(const Footprint& footprint) noexcept {
  return with_endings([&](auto& endings) {
    std::vector<RecordRef> awaited;
    tracker_.for_each_conflict(footprint, [&](Record& record) {
      // Another thread may have queued it since the caller waited.
      if (record.backlog->finished >= record.sequence) awaited.push_back(record.shared_from_this());
    });
    for (const RecordRef& record : awaited) observe(*record, endings);
  });
}

void RaceChecker::observe(const Record& known, std::vector<Ending>& endings) {
  for (const auto& [stream, sequence] : known.clock.entries()) {
    stop_running(stream, sequence, endings);
  }
  stop_running(known.stream, known.sequence, endings);
}

void RaceChecker::stop_running(std::uint64_t stream, std::uint64_t sequence,
                               std::vector<Ending>& endings) {
  const auto found = running_.find(stream);
  if (found == running_.end()) return;
  std::deque<RecordRef>& records = found->second;
  for (; !records.empty() && records.front()->sequence <= sequence; records.pop_front()) {
    Record& record = *records.front();
    record.is_running = false;
    for (WatchedUse& use : record.uses) {
      tracker_.remove(use.result.bytes, stream, &record);
      contents_.finish(use);
      // Memory that has ended, or is ending just now, ends its own uses.
      const auto open = open_uses_.find({use.span.memory, &use});
      MemoryRef memory = open != open_uses_.end() ? use.result.memory.lock() : nullptr;
      if (!memory) continue;
      endings.push_back({std::move(open->second), &use, std::move(memory)});
      open_uses_.erase(open);
      use.borrowed.reset();
    }
  }
  if (records.empty()) running_.erase(found);
}

void RaceChecker::before_memory_ends(Memory& memory) noexcept {
  RaceChecker& self = instance();
  self.with_endings([&](std::vector<Ending>& endings) {
    auto open = self.open_uses_.lower_bound({&memory, nullptr});
    for (; open != self.open_uses_.end() && open->first.first == &memory;
         open = self.open_uses_.erase(open)) {
      WatchedUse* const use = open->first.second;
      Record* const record = record_of(*open->second);
      // The memory's addresses may be used again. A shared file that held it may still be in use.
      Footprint ending = use->result.bytes;
      const auto lasts = [&](const auto& address) {
        return memory.is_plain() && !memory.is_unexported_allocation() && address.space.object != 0;
      };
      ending.addresses.erase(std::ranges::remove_if(ending.addresses, lasts).begin(),
                             ending.addresses.end());
      self.tracker_.remove(ending, record->stream, record);
      self.contents_.finish(*use);
      endings.push_back({std::move(open->second), use, nullptr});
    }
    // A release callback tells the program that the work on this memory is complete.
    if (!memory.has_release_callback()) return;
    for (std::size_t i = 0, count = endings.size(); i < count; ++i) {
      self.observe(*record_of(*endings[i].work), endings);
    }
  });
}

[[maybe_unused]] const RaceChecker& race_checker_at_load = RaceChecker::instance();

}  // namespace

void add_device() { RaceChecker::instance().count_devices(1); }
void remove_device() { RaceChecker::instance().count_devices(-1); }

}  // namespace tbuf::detail::race_checker
