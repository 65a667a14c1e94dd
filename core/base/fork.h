// Keeps the library usable in the child of a fork(), which has none of the parent's other threads.
// The library's singletons are made as it loads, so that no fork finds one half made.
#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <mutex>

namespace tbuf::detail {

/// This number is higher in a forked child than in its parent.
unsigned fork_generation();

/// A mutex that no thread holds across a fork, so the child finds it free and its data whole. Every
/// lock that a child may reach through objects of its own is one of these. Its holder must not
/// wait, since fork() waits for the holder.
class ForkSafeMutex : public std::mutex, public boost::intrusive::list_base_hook<> {
 public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();
};

}  // namespace tbuf::detail
