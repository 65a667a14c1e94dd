#pragma once

#include "core/op/scratch.h"
#include "tbuf/run/runner.h"

namespace tbuf::detail {

/// A caller's buffer, checked for one job.
struct BoundBuffer {
  Placement placement;
  /// The runner's own output, if its size depends on the data. The placement then has no pieces.
  TensorBuffer* sized_by_job = nullptr;
};

/// Why bytes could not be used where they lay.
enum class Staging { foreign, host_op, no_kernels, strided, apart, unaligned, two_homes };

/// One named tensor of a runner. The running job alone uses it, apart from its statistics.
class Slot {
 public:
  Slot(std::string name, DeviceRef device) : name_(std::move(name)), device_(std::move(device)) {}

  const std::string& name() const { return name_; }

  /// The first stage that cares where the tensor lies decides it, before any job.
  void prefer(const Home& home) { home_ = home_.value_or(home); }
  Home home() const { return home_.value_or(Home{device_, MemoryKind::device}); }

  /// For the length of a job.
  void bind(const BoundBuffer& binding);
  bool is_callers() const { return binding_ != nullptr; }

  /// Where the stage that makes it is to write it.
  const Placement& provide(const TensorDesc& desc, const ExecutionContext& context);
  /// Where later stages read it.
  const Placement& placement() const { return *placement_; }

  void count_staged(std::uint64_t bytes, Staging reason);
  RunnerStatistics::Tensor statistics() const;

 private:
  void watch_syncs() const;

  const std::string name_;
  const DeviceRef device_;
  std::optional<Home> home_;
  const BoundBuffer* binding_ = nullptr;
  const Placement* placement_ = nullptr;
  Scratch scratch_;
  Counter bytes_staged_;
  const std::shared_ptr<Counter> redundant_syncs_ = std::make_shared<Counter>();
  std::atomic<Staging> reason_{};
};

}  // namespace tbuf::detail
