#include "backends/sim/allocation.h"

#include <mutex>

#include "backends/sim/processor.h"
#include "backends/sim/report.h"

namespace tbuf::sim {
namespace {

bool reads(const Access& access) { return (access.flags & TBUF_SPAN_READ) != 0; }
bool writes(const Access& access) { return (access.flags & TBUF_SPAN_WRITE) != 0; }

// These states are inferred from poison, which a few stored bytes can equal by chance.
bool is_surely(State state, const Ledger::Run& run) {
  return run.state == state && run.range.size() >= HostSide::chance_length;
}

Ledger::Use use_of(const Access& access, const char* work) {
  return {access.range, writes(access), access.label, work};
}

}  // namespace

Allocation::Allocation(Identity identity, tbuf_memory_kind kind, bool traps)
    : identity_(std::move(identity)),
      device_(identity_.addresses.size()),
      ledger_(identity_.addresses.size()) {
  if (kind != TBUF_MEMORY_SHARED) return;
  const std::uint64_t size = identity_.addresses.size();
  host_.emplace(size, identity_.addresses.begin, device_.data());
  if (traps && can_tell_loads) guard_ = std::make_unique<PageGuard>(size, *host_, ledger_, lock_);
}

void Allocation::free() {
  std::unique_lock hold(lock_);
  is_freed_ = true;
  hold.unlock();
  guard_.reset();
  host_.reset();
  device_.discard();
}

Range Allocation::lines_of(Range range) const {
  return range.widened(line_size) & Range{0, identity_.addresses.size()};
}

void Allocation::check_alive(const Access& access) const {
  if (!is_freed_) return;
  Report(Bytes{access.range, access.label}, " lie in '", Text{identity_.name},
         "', which its owner has freed; keep the owner alive while its address is in use")
      .raise();
}

// The host has written `written`, or is about to.
void Allocation::check_not_in_use(Range written, const Access& access) const {
  if (written.empty()) return;
  if (const Ledger::Use* use = ledger_.find_use(written)) {
    Report("the host writes ", Bytes{written & use->range, use->label}, " while ", Text{use->work},
           use->writes ? " writes" : " reads", " them; wait for it first")
        .raise();
  }
  if (const Ledger::Use* use = ledger_.find_writer(lines_of(written))) {
    const Range own = written & access.range;
    Report("dirty cache line: the host writes ", own.empty() ? "next to " : "",
           Bytes{own.empty() ? access.range : own, access.label}, " while ", Text{use->work},
           " writes ", Bytes{use->range, use->label}, " in the same ", line_size,
           "-byte line; wait for it first, or keep the two a line apart")
        .raise();
  }
}

void Allocation::check_synced(const Access& access) const {
  if (!host_) return;
  const Range dirty = host_->find_unsynced(ledger_, access.range);
  if (!dirty.empty()) {
    check_not_in_use(dirty, access);
    if (reads(access)) {
      Report("the device reads ", Bytes{dirty, access.label}, ", which the host wrote and no ",
             "sync_for_write has covered; call sync_for_write on them first")
          .raise();
    }
    Report("dirty cache line: the host wrote ", Bytes{dirty, access.label},
           " with no sync_for_write, so an eviction would overwrite the device's output there; ",
           "call sync_for_write before the device writes")
        .raise();
  }
  if (!writes(access)) return;
  const Range lines = lines_of(access.range);
  for (const Range edge : {Range{lines.begin, access.range.begin}, {access.range.end, lines.end}}) {
    const Range neighbours = host_->find_unsynced(ledger_, edge);
    if (neighbours.empty()) continue;
    check_not_in_use(neighbours, access);
    const Label whole{identity_.name};
    Report("dirty cache line: the host wrote ", Bytes{neighbours, whole},
           " with no sync_for_write, so an eviction of that ", line_size,
           "-byte line would overwrite the device's output in ", Bytes{access.range, access.label},
           "; call sync_for_write before the device writes")
        .raise();
  }
}

void Allocation::check_written(const Access& access) const {
  if (!reads(access) || (access.flags & TBUF_SPAN_SPARSE) != 0) return;
  ledger_.for_each_run(access.range, [&](const Ledger::Run& run) {
    if (run.state != State::unwritten && !is_surely(State::unfilled, run)) return;
    const bool may_be_unsynced = host_ && run.state == State::unwritten;
    Report("the device reads ", Bytes{run.range, access.label},
           ", which nothing wrote; write them first",
           may_be_unsynced ? ", then call sync_for_write" : "")
        .raise();
  });
  check_not_lost("the device", access);
}

void Allocation::check_not_lost(const char* reader, const Access& access) const {
  ledger_.for_each_run(access.range, [&](const Ledger::Run& run) {
    if (!is_surely(State::lost, run)) return;
    Report(reader, " reads ", Bytes{run.range, access.label},
           ", where sync_for_write replaced the device's output with stale bytes; ",
           "call sync_for_read before that, or sync only what the host wrote")
        .raise();
  });
}

std::uint8_t* Allocation::map(const Access& access) {
  const std::lock_guard hold(lock_);
  check_alive(access);
  check_synced(access);
  check_written(access);
  if (writes(access) && host_) {
    ledger_.for_each_run(access.range, [&](const Ledger::Run& run) {
      if (run.state != State::stale) host_->poison(run.range);
    });
    ledger_.set(access.range, State::stale, access.label);
    if (guard_) guard_->update_after_overwrite(access.range);
  } else if (writes(access)) {
    ledger_.set(access.range, State::current);
  }
  return device_.data() + access.range.begin;
}

void Allocation::prepare_write(const Access& access) {
  const std::lock_guard hold(lock_);
  check_not_in_use(access.range, access);
  if (guard_) guard_->hold_open(access.range);
}

void Allocation::sync_to_device(const Access& access) {
  const std::lock_guard hold(lock_);
  if (guard_ && writes(access)) guard_->let_close(access.range);
  if (ledger_.find_use(lines_of(access.range)) != nullptr) {
    check_not_in_use(host_->find_unsynced(ledger_, access.range), access);
  }
  ledger_.for_each_run(access.range, [&](const Ledger::Run& run) {
    host_->flush(run);
    if (run.state == State::current) return;
    const bool held_output = run.state == State::stale || run.state == State::lost;
    const Label label = run.label;
    const std::vector<Range> untouched = host_->find_untouched(run);
    ledger_.set(run.range, State::current);
    for (const Range part : untouched) {
      ledger_.set(part, held_output ? State::lost : State::unfilled, label);
    }
  });
  if (guard_) guard_->update_after_sync(access.range);
}

void Allocation::sync_to_host(const Access& access) {
  const std::lock_guard hold(lock_);
  if (const Ledger::Use* use = ledger_.find_writer(access.range)) {
    Report("sync_for_read fetches ", Bytes{access.range & use->range, access.label}, " while ",
           Text{use->work}, " writes them through '", Text{use->label.name}, "'; wait for it first")
        .raise();
  }
  if (const Range dirty = host_->find_unsynced(ledger_, access.range); !dirty.empty()) {
    Report("fetching ", Bytes{dirty, access.label}, " (sync_for_read, a scope or a copy) would ",
           "discard what the host wrote there; call sync_for_write first")
        .raise();
  }
  if (access.flags == TBUF_SPAN_READ) check_not_lost("the host", access);
  ledger_.for_each_run(access.range, [&](const Ledger::Run& run) {
    if (run.state != State::stale) return;
    host_->fetch(run.range);
    ledger_.set(run.range, State::current);
  });
  if (guard_ && reads(access)) guard_->hold_open(access.range);
  if (guard_) guard_->update_after_sync(access.range);
}

void Allocation::finish_read(const Access& access) {
  const std::lock_guard hold(lock_);
  if (guard_) guard_->let_close(access.range);
}

void Allocation::begin_use(const Access& access, const char* work) {
  const std::lock_guard hold(lock_);
  check_alive(access);
  // Earlier work may yet write what this reads, so unwritten bytes are looked for when it runs.
  check_synced(access);
  ledger_.add_use(use_of(access, work));
  if (guard_ && writes(access)) guard_->update(access.range);
}

void Allocation::end_use(const Access& access, const char* work) {
  const std::lock_guard hold(lock_);
  const auto finish = [&] {
    ledger_.remove_use(use_of(access, work));
    if (!is_freed_ && guard_ && writes(access)) guard_->update(access.range);
  };
  try {
    check_alive(access);
    check_synced(access);
  } catch (...) {
    finish();
    throw;
  }
  finish();
}

}  // namespace tbuf::sim
