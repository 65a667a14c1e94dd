// How the program learns that work has ended: by waiting, by a callback, or by a descriptor.
#pragma once

#include "core/stream/scheduler.h"

namespace tbuf::detail {

/// Waits for the work, for its stream's callbacks up to it, and for the release callbacks of all
/// that it follows. Returns false if the deadline came first. A callback, an op or another holder
/// of a Turn waits only for the work.
bool wait_on_host(const WorkRef& work, Deadline deadline = no_deadline);

/// Whether a wait for the work would return at once.
bool has_settled(const Work& work) noexcept;

/// Is `wait_on_host` for a caller that cannot throw. It leaves errors for others to report.
void wait_on_host_quietly(const WorkRef& work) noexcept;

/// Reports the outcome of finished work, and returns its error. That of a marker is the first
/// unreported error of all that it follows.
std::exception_ptr take_outcome(const WorkRef& work) noexcept;

/// Returns the error of finished work only the first time that it is reported in any way.
std::exception_ptr take_unreported_error(const Work& work) noexcept;

/// Reports what the completion callbacks up to the work have thrown, and returns the first.
std::exception_ptr take_callbacks_error(const Work& work) noexcept;

/// Returns the error of finished work, and reports nothing.
std::exception_ptr error_of(const Work& work) noexcept;

/// Fails finished work, for a fault that an observer finds afterwards.
void fail_late(Work& work, const std::exception_ptr& error,
               std::vector<FailureLog::Result> results);

/// Has the stream's notifier call `callback` with the work's outcome, once it has finished.
void call_when_finished(const WorkRef& work, std::function<void(std::exception_ptr)> callback);

/// Returns a new descriptor, which is readable once the work and its callbacks have finished.
int open_descriptor(const WorkRef& work);

// The scheduler calls these two as work retires.

/// Starts the notifier. If the system refuses the thread, this runs and removes the `releases`.
void prepare_to_notify(Backlog& backlog, std::vector<std::function<void()>>& releases) noexcept;
/// Hands the release callbacks, and the work's own callbacks and signals, to the notifier.
void post_notifications(Scheduler::Lock& lock, const WorkRef& work,
                        std::vector<std::function<void()>> releases) noexcept;

}  // namespace tbuf::detail
