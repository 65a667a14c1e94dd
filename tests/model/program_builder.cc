#include "tests/model/program_builder.h"

#include <algorithm>
#include <utility>

namespace tbuf::model {
namespace {

Footprint claims_of(const Step& step) { return step.from.claim | step.to.claim; }

}  // namespace

Operand ProgramBuilder::allocate(const Allocation& allocation, int stream) {
  program_.buffers.push_back(allocation);
  stale_.resize(program_.buffers.size() * buffer_pitch);
  Operand buffer = whole_buffer(program_.buffers.size() - 1);
  append({Action::allocate, {}, buffer, stream});
  return buffer;
}

void ProgramBuilder::add(const Step& step) {
  if (step.action == Action::drop_owner) guard_owners_end(step);
  if (step.action == Action::import_memory || step.action == Action::drop_owner) {
    return append(step);
  }
  await_callbacks_near(claims_of(step));
  if (step.action == Action::free) {
    guard_free(step);
    append(step);
  } else if (step.action == Action::raw_write || step.action == Action::raw_read) {
    guard_raw_access(step);
    append(step);
  } else {
    guard_call(step);
    append_call(step);
  }
}

// The callback may run at any time from now on. So its step is guarded here, and takes its place in
// the program only when something else comes near its bytes.
void ProgramBuilder::add_with_callback(const Step& trigger, Step queued) {
  await_callbacks_near(claims_of(trigger) | claims_of(queued));
  guard_call(trigger);
  guard_call(queued, clocks_[trigger.stream]);
  append_call(trigger);
  queued.trigger = program_.steps.size() - 1;
  callbacks_.push_back({std::move(queued), clocks_[trigger.stream]});
}

Program ProgramBuilder::finish() {
  await_all_callbacks();
  return std::move(program_);
}

Operand ProgramBuilder::whole_buffer(std::size_t buffer) const {
  return Operand::whole(View::of_bytes(buffer * buffer_pitch, program_.buffers[buffer].size));
}

void ProgramBuilder::append(Step step) {
  step.seed = dice_.roll();
  program_.steps.push_back(std::move(step));
}

void ProgramBuilder::append_call(const Step& step) {
  if (step.stream != no_stream) running_.push_back({step, ++clocks_[step.stream][step.stream]});
  const bool is_on_device_side = step.stream != no_stream || step.action == Action::run ||
                                 step.to.view.route == Route::address;
  set_stale(is_on_device_side ? step.to.claim : step.to.bytes, is_on_device_side);
  append(step);
}

// An owner must outlive the work on its addresses. Other work keeps the memory alive by itself.
void ProgramBuilder::guard_owners_end(const Step& step) {
  const auto borrows = [&](const Step& user) {
    const auto is_borrower = [&](const View& view) {
      return view.route == Route::address && view.has_item_in(step.to.view.buffer());
    };
    return is_borrower(user.from.view) || is_borrower(user.to.view);
  };
  if (std::ranges::any_of(program_.steps, borrows) ||
      std::ranges::any_of(callbacks_, borrows, &Callback::queued)) {
    await_all_callbacks();
    order(no_stream, false, [](const Step&) { return true; });
  }
}

void ProgramBuilder::guard_free(const Step& step) {
  guard_owners_end(step);
  // A batch that lies apart is flushed now, as it may also have items in buffers that live on.
  std::erase_if(dirty_, [&](const Operand& written) {
    if (!written.view.has_item_in(step.to.view.buffer())) return false;
    if (written.view.lies_apart()) append({Action::sync_for_write, {}, written});
    return true;
  });
}

void ProgramBuilder::guard_raw_access(const Step& step) {
  order(no_stream, true, [&](const Step& work) {
    return work.to.claim.overlaps(step.from.bytes) || work.to.claim.overlaps(step.to.bytes) ||
           work.from.claim.overlaps(step.to.bytes);
  });
  const bool writes = step.action == Action::raw_write;
  if (!program_.home(writes ? step.to : step.from).has_two_sides()) return;
  if (!writes) return fetch(step.from);
  keep_device_off_lines(step.to);
  set_stale(step.to.bytes, false);
  dirty_.push_back(step.to);
}

void ProgramBuilder::guard_call(const Step& step, const Clock& ended) {
  flush(step.from.claim | step.to.claim.whole_lines());
  if (step.stream != no_stream) {
    order(step.stream, true, [&](const Step& work) { return conflict(work, step); }, ended);
  } else if (!step.to.empty()) {
    keep_device_off_lines(step.to);
  }
}

/// Puts what comes next on `stream`, or on the host, behind the running work that must precede it.
void ProgramBuilder::order(int stream, bool is_guard, const Filter& must_precede,
                           const Clock& ended) {
  const auto is_loose = [&](const Work& work) {
    if (work.is_before(ended) || (stream != no_stream && work.is_before(clocks_[stream]))) {
      return false;
    }
    return must_precede(work.step);
  };
  for (auto work = std::ranges::find_if(running_, is_loose); work != running_.end();
       work = std::ranges::find_if(running_, is_loose)) {
    const int other = work->step.stream;
    if (stream == no_stream || dice_.one_in(4)) {
      wait_on_host(other, is_guard);
      continue;
    }
    append(
        {.action = Action::wait_event, .stream = stream, .awaited = other, .is_guard = is_guard});
    std::ranges::transform(clocks_[stream], clocks_[other], clocks_[stream].begin(),
                           std::ranges::max);
  }
}

void ProgramBuilder::wait_on_host(int stream, bool is_guard) {
  append({.action = Action::wait_on_host, .stream = stream, .is_guard = is_guard});
  forget_work_before(clocks_[stream]);
}

void ProgramBuilder::forget_work_before(const Clock& clock) {
  std::erase_if(running_, [&](const Work& work) { return work.is_before(clock); });
}

void ProgramBuilder::await_callbacks_near(const Footprint& used) {
  const Footprint lines = used.whole_lines();
  std::erase_if(callbacks_, [&](const Callback& callback) {
    if (!claims_of(callback.queued).overlaps(lines)) return false;
    forget_work_before(callback.clock);
    program_.steps[callback.queued.trigger.value()].callback = program_.steps.size();
    append_call(callback.queued);
    return true;
  });
}

void ProgramBuilder::await_all_callbacks() {
  await_callbacks_near(Footprint({{0, stale_.size()}}));
}

// The host and the device must not write one line at the same time. A call waits by itself only for
// the work on its own bytes.
void ProgramBuilder::keep_device_off_lines(const Operand& written) {
  const Allocation& home = program_.home(written);
  if (!home.has_two_sides() || !is_sim(home.device)) return;
  const Footprint lines = written.claim.whole_lines();
  order(no_stream, false, [&](const Step& work) {
    return work.to.claim.overlaps(lines) && !work.to.bytes.overlaps(written.bytes);
  });
}

void ProgramBuilder::flush(const Footprint& used) {
  std::erase_if(dirty_, [&](const Operand& written) {
    if (!written.bytes.overlaps(used)) return false;
    const bool is_guard = is_sim(program_.home(written).device);
    append({.action = Action::sync_for_write, .to = written, .is_guard = is_guard});
    return true;
  });
}

void ProgramBuilder::fetch(const Operand& read) {
  const auto has_stale = [&](Range range) {
    while (range.size() > 0 && !stale_[range.begin]) ++range.begin;
    return range.size() > 0;
  };
  if (std::ranges::none_of(read.bytes.ranges(), has_stale)) return;
  const bool takes_all = !read.view.lies_apart() && dice_.one_in(4);
  const Operand fetched = takes_all ? whole_buffer(read.view.buffer()) : read;
  await_callbacks_near(fetched.claim);
  flush(fetched.bytes);
  const bool is_guard = is_sim(program_.home(read).device);
  append({.action = Action::sync_for_read, .from = fetched, .is_guard = is_guard});
  set_stale(fetched.bytes, false);
}

void ProgramBuilder::set_stale(const Footprint& bytes, bool stale) {
  for (const Range range : bytes.ranges()) {
    std::fill_n(stale_.begin() + static_cast<std::ptrdiff_t>(range.begin), range.size(), stale);
  }
}

}  // namespace tbuf::model
