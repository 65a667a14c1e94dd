#include "core/diagnostics/access_watch.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "core/base/fork.h"
#include "core/base/text.h"
#include "core/diagnostics/findings.h"
#include "core/diagnostics/watched_use.h"
#include "core/stream/dependency_tracker.h"

namespace tbuf::detail {
namespace {

struct Watches {
  /// Calls `visit(watch)` once for each that is on these bytes.
  template <class Visit>
  void for_each_on(const Footprint& bytes, Visit visit) const {
    std::vector<AccessWatch*> found;
    tracker.for_each_conflict(bytes, [&](AccessWatch& watch) { found.push_back(&watch); });
    std::ranges::sort(found);
    found.erase(std::ranges::unique(found).begin(), found.end());
    for (AccessWatch* watch : found) visit(*watch);
  }

  ForkSafeMutex mutex;
  DependencyTracker<AccessWatch> tracker;
  std::atomic<std::size_t> count{0};
};

// It is never destroyed, so that static buffers may outlive main.
Watches& watches() {
  static Watches& all = *new Watches;
  return all;
}
[[maybe_unused]] const Watches& watches_at_load = watches();

// Each watch passes for a stream of its own, so that none takes another's place in the tracker.
std::uint64_t tracker_key(const AccessWatch* watch) {
  return reinterpret_cast<std::uintptr_t>(watch);
}

class WriteScopeWatch final : public AccessWatch {
 public:
  explicit WriteScopeWatch(std::string bytes) : bytes_(std::move(bytes)) {}

 private:
  void check_read(const Footprint& /*bytes*/, Party reader) override {
    if (reader == Party::host) return;
    report_finding(
        {concat("the device reads within ", bytes_, " while a scope that writes them is ",
                "open, and so may get their old values; end the scope or call commit() first"),
         {origin_}});
  }

  const std::string bytes_;
  const OriginRef origin_ = std::make_shared<const Origin>(Origin{"the scope was opened"});
};

}  // namespace

std::unique_lock<std::mutex> AccessWatch::lock() {
  return std::unique_lock<std::mutex>(watches().mutex);
}

AccessWatch::Owner AccessWatch::begin(std::unique_ptr<AccessWatch> watch,
                                      std::vector<Footprint> watched) {
  watch->watched_ = std::move(watched);
  ++watches().count;
  Owner owner(watch.release());
  const auto held = lock();
  for (Footprint& bytes : owner->watched_) {
    bytes.flags = TBUF_SPAN_WRITE;  // Every access conflicts with that.
    watches().tracker.add(bytes, tracker_key(owner.get()), owner.get());
  }
  return owner;
}

void AccessWatch::Unwatch::operator()(AccessWatch* watch) const {
  const std::unique_ptr<AccessWatch> ending(watch);
  const auto held = lock();
  for (const Footprint& bytes : watch->watched_) {
    watches().tracker.remove(bytes, tracker_key(watch), watch);
  }
  --watches().count;
}

void AccessWatch::check_reads(std::span<const Use> work) {
  if (watches().count == 0) return;
  const auto held = lock();
  for (const Use& use : work) {
    if (!use.footprint.reads()) continue;
    watches().for_each_on(
        use.footprint, [&](AccessWatch& watch) { watch.check_read(use.footprint, Party::device); });
  }
}

void AccessWatch::note_writes(std::span<const Use> work) {
  if (watches().count == 0) return;
  const auto held = lock();
  for (const Use& use : work) {
    if (!use.footprint.writes()) continue;
    watches().for_each_on(
        use.footprint, [&](AccessWatch& watch) { watch.note_write(use.footprint, Party::device); });
  }
}

void AccessWatch::note_host_access(const Footprint& bytes) {
  if (watches().count == 0) return;
  const auto held = lock();
  watches().for_each_on(bytes, [&](AccessWatch& watch) {
    if (bytes.reads()) watch.check_read(bytes, Party::host);
    if (bytes.writes()) watch.note_write(bytes, Party::host);
  });
}

AccessWatch::Owner watch_write_scope(const std::vector<Span>& spans) {
  return AccessWatch::begin(
      std::make_unique<WriteScopeWatch>(describe_bytes(spans.front(), 0, spans.front().size)),
      std::vector<Footprint>(spans.begin(), spans.end()));
}

}  // namespace tbuf::detail
