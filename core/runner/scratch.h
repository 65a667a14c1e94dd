#pragma once

#include <optional>

#include "core/memory/placement.h"

namespace tbuf::detail {

/// Where a runner allocates a tensor.
struct Home {
  DeviceRef device;
  MemoryKind kind;

  auto operator<=>(const Home&) const = default;
};

/// Memory that a runner keeps from job to job, and that only grows.
class Scratch {
 public:
  /// Makes the memory hold `desc`. `context` must come after all the work that has used it so far.
  const Placement& hold(const TensorDesc& desc, const Home& home, const ExecutionContext& context) {
    if (placement_ && desc.get_storage_size() > placement_->memory().record().size) {
      context.drain();
      placement_.reset();
    }
    if (!placement_) placement_ = Placement::allocate(desc, home.device, home.kind);
    if (placement_->desc != desc) placement_->desc = desc;
    return *placement_;
  }

 private:
  std::optional<Placement> placement_;
};

}  // namespace tbuf::detail
