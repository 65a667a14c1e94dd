#pragma once

#include <atomic>

#include "core/stream/work.h"

namespace tbuf::detail {

/// What a diagnostic hears from the stream engine. No call comes under the scheduler's lock.
class Observer {
 public:
  /// The observer of new work and of blocking calls, if there is one. It lives for ever.
  static inline std::atomic<Observer*> current{nullptr};

  /// The work is about to be admitted. Throwing refuses it. A stream's calls come in its order.
  virtual void queued(Work& work) = 0;
  /// Calls the work's body, on the thread of a stream that is no vendor's.
  virtual void run(const Work& work, const ExecutionContext& context) = 0;
  /// The work has ended, though the program may not know.
  virtual void ended(const Work& work) noexcept = 0;
  /// Whether finished work still counts as running, because the program has not waited for it.
  virtual bool counts_as_running(const Work& work) noexcept = 0;

  // These two return the first work in which they find a fault, after they have failed it.

  /// The program has learnt that the work, and so all that it follows, is complete.
  virtual WorkRef host_knows(const Work& work) noexcept = 0;
  /// A blocking call has waited for all work that conflicts with the footprint.
  virtual WorkRef host_accesses(const Footprint& footprint) noexcept = 0;

  /// That call is about to use the bytes. Throwing refuses it.
  virtual void check_access(const Footprint& footprint) = 0;

 protected:
  ~Observer() = default;
};

}  // namespace tbuf::detail
