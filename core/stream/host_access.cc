#include "core/stream/host_access.h"

#include "core/stream/completion.h"

namespace tbuf::detail {
namespace {

/// Waits for the conflicts, and returns any of them that has an error for the caller: its end could
/// not be confirmed, or the observer has found a fault in it.
WorkRef wait_for_all(const std::vector<WorkRef>& conflicts, const Footprint& footprint) {
  WorkRef troubled;
  for (const WorkRef& work : conflicts) {
    wait_on_host(work);
    if (work->end_is_unconfirmed) troubled = work;
  }
  Observer* const observer = Observer::current;
  WorkRef faulty = observer != nullptr ? observer->host_accesses(footprint) : nullptr;
  return troubled ? troubled : faulty;
}

}  // namespace

void await(const Footprint& footprint) {
  Scheduler& scheduler = Scheduler::instance();
  std::vector<WorkRef> conflicts;
  if (!Scheduler::is_idle()) conflicts = scheduler.conflicts(scheduler.lock(), footprint);
  if (conflicts.empty() && !Scheduler::has_failures() && Observer::current == nullptr) return;
  if (const WorkRef troubled = wait_for_all(conflicts, footprint)) {
    std::rethrow_exception(take_outcome(troubled));
  }
  if (Observer* const observer = Observer::current) observer->check_access(footprint);
  if (!Scheduler::has_failures()) return;
  const std::exception_ptr error =
      scheduler.with_failures(scheduler.lock(), [&](FailureLog& log, std::uint64_t next) {
        std::exception_ptr first = log.take_for_reader(footprint, next);
        if (!first) log.note_write(footprint);
        return first;
      });
  if (error) std::rethrow_exception(error);
}

void await_quietly(const Footprint& footprint) noexcept {
  Scheduler& scheduler = Scheduler::instance();
  tbuf_error ignored;
  plugin::guard(&ignored, [&] {
    const std::vector<WorkRef> conflicts = scheduler.conflicts(scheduler.lock(), footprint);
    wait_for_all(conflicts, footprint);
  });
}

void release_when_unused(Memory& memory) noexcept {
  Scheduler& scheduler = Scheduler::instance();
  const Footprint all(Span::whole(memory, TBUF_SPAN_WRITE));
  // If no thread can be started, the memory is released by the next call on its stream instead.
  tbuf_error ignored;
  plugin::guard(&ignored, [&] {
    Scheduler::Lock lock = scheduler.lock();
    const std::vector<WorkRef> users = scheduler.conflicts(lock, all);
    // Earlier work that is held back could take the block for a temporary, ahead of these.
    const bool is_held_back = std::ranges::any_of(users, [](const WorkRef& work) {
      return work->backlog->is_vendors && work->state == Work::State::queued;
    });
    lock.unlock();
    if (!is_held_back) memory.offer_to_its_stream();
    for (const WorkRef& work : users) scheduler.watch(work);
  });
}

}  // namespace tbuf::detail
