#pragma once

#include <atomic>
#include <boost/container/static_vector.hpp>
#include <map>

#include "core/buffer/resizable_buffer.h"
#include "core/runner/argument_block.h"
#include "core/runner/job_buffers.h"
#include "core/runner/scratch.h"
#include "tbuf/run/runner.h"

namespace tbuf::detail {

using FixedShape = boost::container::static_vector<std::int64_t, max_rank>;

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
  two_homes,
  op_copy
};

/// One named tensor that a runner's steps read or write. It lies in a caller's buffer if it is an
/// input or an output of the runner, and otherwise in scratch memory. Only the running job uses it,
/// apart from its statistics, its own buffer and `was_misdescribed`.
class StepTensor {
 public:
  StepTensor(std::string name, DeviceRef device, bool is_unread)
      : name_(std::move(name)), device_(std::move(device)), is_unread_(is_unread) {}

  const std::string& name() const { return name_; }
  /// Whether it is no output of the runner, and no step's input.
  bool is_unread() const { return is_unread_; }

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

  /// Gives a tensor between steps its memory, before any job. Others may use that at other times.
  void keep_in(Scratch& scratch) { between_steps_ = &scratch; }

  /// These put it in a caller's buffer for one job, which the arguments must outlive. An optional
  /// input that has no pieces is left out of the job.
  void bind_input(const Placement& given);
  void bind_output(const Placement& given, OutputPlan& plan);
  bool is_callers() const { return given_ != nullptr; }
  bool is_left_out() const {
    return given_ != nullptr && plan_ == nullptr && given_->pieces.empty();
  }

  /// Once a job has given it another shape than was described, its descriptions count as unknown.
  bool was_misdescribed() const { return was_misdescribed_.load(std::memory_order_relaxed); }
  void note_misdescribed() { was_misdescribed_.store(true, std::memory_order_relaxed); }

  /// Returns the shape that the tensor has if the caller's buffer for it is right, or nothing
  /// unless only that buffer can tell. `estimate` is what its op describes.
  std::optional<FixedShape> shape_of_buffer(const TensorDesc& estimate) const;

  /// Where the step that makes it is to write it.
  const Placement& provide(const TensorDesc& desc, const ExecutionContext& context);
  /// Where later steps read it.
  const Placement& placement() const { return *placement_; }

  /// Gives memory at `home` for a step that cannot use the tensor where it lies. The step copies
  /// the contents, and counts that.
  const Placement& room_to_stage(const TensorDesc& desc, const Home& home,
                                 const ExecutionContext& context);
  void count_staged(std::uint64_t bytes, Staging reason);
  RunnerStatistics::Tensor statistics() const;

 private:
  const Placement& lie_in_buffer(const Placement& placement);
  const Placement& provide_output(const TensorDesc& desc, const ExecutionContext& context);
  const Placement& fit_in_buffer(const TensorDesc& desc);

  const std::string name_;
  const DeviceRef device_;
  const bool is_unread_;
  std::optional<Home> home_;
  ResizableBuffer own_buffer_;
  Scratch* between_steps_ = nullptr;
  BlockSlot slot_;
  std::optional<Placement> in_slot_;
  std::map<Home, Scratch> staged_copies_;

  const Placement* given_ = nullptr;
  OutputPlan* plan_ = nullptr;
  const Placement* placement_ = nullptr;
  // A result, and a buffer that was found to be just right for it.
  std::optional<std::pair<TensorDesc, TensorDesc>> last_whole_fit_;
  std::atomic<bool> was_misdescribed_{false};

  Counter bytes_staged_;
  const std::shared_ptr<Counter> redundant_syncs_ = std::make_shared<Counter>();
  std::atomic<Staging> reason_{};
};

}  // namespace tbuf::detail
