#pragma once

#include <atomic>
#include <map>

#include "core/buffer/resizable_buffer.h"
#include "core/runner/argument_block.h"
#include "core/runner/scratch.h"
#include "tbuf/run/runner.h"

namespace tbuf::detail {

/// Why a step could not use bytes where they lay.
enum class Staging {
  foreign,
  host_op,
  no_kernels,
  strided,
  broken_rows,
  apart,
  unaligned,
  op_alignment,
  no_address,
  block,
  two_homes
};

/// One named tensor that a runner's steps read or write. It lies in a caller's buffer if it is an
/// input or an output of the runner, and otherwise in scratch memory. Only the running job uses it,
/// apart from its statistics and its own buffer.
class StepTensor {
 public:
  StepTensor(std::string name, DeviceRef device)
      : name_(std::move(name)), device_(std::move(device)) {}

  const std::string& name() const { return name_; }

  /// The first step that cares where the tensor lies decides it, before any job.
  void prefer(const Home& home) { home_ = home_.value_or(home); }
  Home home() const { return home_.value_or(Home{device_, MemoryKind::device}); }

  /// The same for its place in a block, which its own buffer and scratch memory then have.
  void prefer(const BlockSlot& slot) {
    if (!slot_) slot_ = slot;
  }
  const BlockSlot& slot() const { return slot_; }

  /// The buffer that `Runner::get_inputs` or `get_outputs` gives for it.
  ResizableBuffer& own_buffer() { return own_buffer_; }

  /// Puts it in a caller's buffer for one job, which `given` must outlive. If that has a dynamic
  /// shape, the size depends on the data, and `provide` gives the own buffer new memory.
  void bind(const Placement& given);
  bool is_callers() const { return given_ != nullptr; }

  /// Where the step that makes it is to write it.
  const Placement& provide(const TensorDesc& desc, const ExecutionContext& context);
  /// Where later steps read it.
  const Placement& placement() const { return *placement_; }

  /// Counts the tensor as staged, and gives memory at `home` for a step that cannot use it where it
  /// lies. The step copies the contents.
  const Placement& stage(const TensorDesc& desc, const Home& home, Staging reason,
                         const ExecutionContext& context);
  void count_staged(std::uint64_t bytes, Staging reason);
  RunnerStatistics::Tensor statistics() const;

 private:
  const Placement& lie_in_buffer(const Placement& placement);

  const std::string name_;
  const DeviceRef device_;
  std::optional<Home> home_;
  ResizableBuffer own_buffer_;
  Scratch between_steps_;
  BlockSlot slot_;
  std::optional<Placement> in_slot_;
  std::map<Home, Scratch> staged_copies_;

  const Placement* given_ = nullptr;
  const Placement* placement_ = nullptr;

  Counter bytes_staged_;
  const std::shared_ptr<Counter> redundant_syncs_ = std::make_shared<Counter>();
  std::atomic<Staging> reason_{};
};

}  // namespace tbuf::detail
