#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "backends/posix/fork_safe_mutex.h"
#include "tbuf/abi/backend.h"

namespace tbuf::posix {

/// Keeps one `State` for each file, whichever descriptor leads to it, for as long as someone holds
/// that. Each holder must keep the file open. Thread-safe.
template <class State>
class InodeTable {
 public:
  /// Returns the file's state, which is `make()` if it has none. A file with no identity shares
  /// nothing.
  template <class Make>
  std::shared_ptr<State> share(const tbuf_identity& file, Make make) {
    if (file.object == 0) return make();
    const std::scoped_lock lock(mutex_);
    if (states_.size() >= next_sweep_) {
      std::erase_if(states_, [](const auto& entry) { return entry.second.expired(); });
      next_sweep_ = 2 * states_.size() + 1;
    }
    std::weak_ptr<State>& entry = states_[{file.issuer, file.object}];
    std::shared_ptr<State> state = entry.lock();
    if (state == nullptr) entry = state = make();
    return state;
  }

  /// Lets go of a state whose end must not overlap the making of the file's next one.
  void drop(std::shared_ptr<State> state) {
    const std::scoped_lock lock(mutex_);
    state.reset();
  }

 private:
  ForkSafeMutex mutex_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::weak_ptr<State>> states_;
  std::size_t next_sweep_ = 0;
};

}  // namespace tbuf::posix
