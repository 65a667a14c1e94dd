#pragma once

#include <deque>
#include <map>

#include "core/op/plugin_op.h"
#include "core/runner/op_reach.h"
#include "core/runner/step_executor.h"

namespace tbuf::detail {

/// Runs a plugin's op. It tells the runner's clone of new shapes, brings each tensor within the
/// clone's reach, in place or through a staged copy, and calls it.
class PluginStep final : public StepExecutor {
 public:
  /// The op must outlive the step.
  PluginStep(const PluginOp& op, std::int32_t tactic, const Tensors& tensors,
             const DeviceRef& device);

  void run(const ExecutionContext& context) override;
  std::vector<std::string> providers() const override;

 private:
  /// What the step keeps for one entry of the call's `inputs` or `outputs`.
  struct CallEntry {
    StepTensor& tensor;
    std::uint32_t intent;                // TBUF_SPAN_READ or TBUF_SPAN_WRITE.
    Home home;                           // Where the op wants it.
    bool has_other_home;                 // An earlier step had the tensor put elsewhere.
    std::uint64_t alignment;             // What the op demands of its locations.
    const Placement* used = nullptr;     // Null until it is placed for the running job.
    std::optional<Staging> objection{};  // Why it is staged for the running job.
    BlockSlot staging_slot{};            // Where it is staged, if the op wants it in a block.
    std::optional<Placement> in_staging_slot{};
    std::optional<TensorDesc> desc{};
    tbuf_tensor abi_tensor{};
    std::vector<tbuf_location> locations{};
    std::vector<HostAccess> accesses{};  // These are open while a host op runs.
    tbuf_argument argument{};

    /// Gives it a dense description and, for now, no location.
    void describe(const TensorDesc& dense);
  };

  /// Arguments that the op finds from one base address.
  struct Block {
    std::shared_ptr<ArgumentBlock> for_tensors;  // Own buffers, and what lies between steps.
    std::shared_ptr<ArgumentBlock> for_staging;
    std::vector<std::size_t> entries;
  };

  void add_entry(StepTensor& tensor, std::uint32_t intent);
  void add_optional_entry(StepTensor& tensor, std::uint64_t alignment);
  void add_to_block(std::size_t index);
  const CallEntry* find_misplaced(const Block& block) const;
  void expect(CallEntry& output, const TensorDesc& described) const;
  void place_all();
  void find(CallEntry& entry);
  void find_if_credible(CallEntry& entry);
  void keep_from_pool() const;
  bool shapes_changed() const;
  void announce_shapes();
  void stage(CallEntry& entry);
  void copy_staged(CallEntry& entry, const Placement& from, const Placement& to);
  void locate(CallEntry& entry);
  void finish(CallEntry& entry);
  void allocate_output(std::size_t index, const std::int64_t* shape);
  void reshape_output(std::size_t index, std::uint32_t rank, const std::int64_t* shape);
  void place_output(CallEntry& output, const TensorDesc& desc);
  void count_copy(std::size_t index, std::uint64_t bytes);
  CallEntry& output(std::size_t index) { return entries_[required_count_ + index]; }
  tbuf_call make_call();
  void enqueue();

  // These three outlive the clone, which may wait for its launches as it ends.
  Scratch workspace_;
  std::deque<CallEntry> entries_;  // The required inputs, the outputs, and the optional inputs.
  const tbuf_context context_;

  const std::unique_ptr<OpInstance> clone_;
  const OpReach reach_;
  const bool estimates_;
  const std::size_t required_count_;
  const std::size_t output_count_;
  std::map<std::uint32_t, Block> blocks_;

  // These are what the clone was last told, which counts only if it has accepted that.
  bool is_announced_ = false;
  std::vector<CallEntry*> in_call_;              // The inputs that are given, then the outputs.
  std::vector<const tbuf_argument*> arguments_;  // These point into those entries.
  AbiTensors inputs_;
  AbiTensors outputs_;
  TensorDesc workspace_desc_;

  const ExecutionContext* running_ = nullptr;  // The context of the running job.
  std::vector<HostAccess> workspace_access_;
};

}  // namespace tbuf::detail
