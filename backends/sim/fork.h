// Carries sim across fork(). The forking thread takes every lock of sim, so that the child finds
// none held and no state half changed, and it copies the host's pages for the child.
#pragma once

namespace tbuf::sim {

class Allocation;

/// Includes an allocation in every fork while this lives.
class ForkMembership {
 public:
  explicit ForkMembership(Allocation& allocation);
  ForkMembership(const ForkMembership&) = delete;
  ForkMembership& operator=(const ForkMembership&) = delete;
  ~ForkMembership();

 private:
  Allocation& allocation_;
};

}  // namespace tbuf::sim
