#pragma once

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

 private:
  /// What the step keeps for one entry of the call's `inputs` or `outputs`.
  struct CallEntry {
    StepTensor& tensor;
    std::uint32_t intent;             // TBUF_SPAN_READ or TBUF_SPAN_WRITE.
    Home home;                        // Where the op wants it.
    bool has_other_home;              // An earlier step had the tensor put elsewhere.
    std::uint64_t alignment;          // What the op demands of its locations.
    const Placement* used = nullptr;  // Null until it is placed for the running job.
    std::optional<TensorDesc> desc{};
    tbuf_tensor abi_tensor{};
    std::vector<tbuf_location> locations{};
    std::vector<HostAccess> accesses{};  // These are open while a host op runs.
    tbuf_argument argument{};

    /// Gives it a dense description and, for now, no location.
    void describe(const TensorDesc& dense);
  };

  void add_entry(StepTensor& tensor, std::uint32_t intent);
  bool shapes_changed() const;
  void announce_shapes();
  void place(CallEntry& entry);
  void locate(CallEntry& entry);
  void finish(CallEntry& entry);
  void allocate_output(std::size_t index, const std::int64_t* shape);
  tbuf_call make_call();
  void enqueue();

  // These three outlive the clone, which may wait for its launches as it ends.
  Scratch workspace_;
  std::vector<CallEntry> entries_;  // The inputs come first, then the outputs.
  const tbuf_context context_;

  const std::unique_ptr<OpInstance> clone_;
  const OpReach reach_;
  const std::size_t input_count_;
  std::vector<const tbuf_argument*> arguments_;  // These point into the entries.

  // These are what the clone was last told. The last is empty until the clone has accepted that.
  AbiTensors inputs_;
  AbiTensors outputs_;
  std::optional<TensorDesc> workspace_desc_;

  const ExecutionContext* running_ = nullptr;  // The context of the running job.
  std::vector<HostAccess> workspace_access_;
};

}  // namespace tbuf::detail
