#pragma once

#include "core/frame/batch.h"
#include "core/op/preprocess_op.h"
#include "core/runner/step_executor.h"

namespace tbuf::detail {

/// Runs the built-in op `preprocess`, which takes its planes wherever they lie and at any pitch. A
/// job allocates nothing if its planes are described as the last job's were.
class PreprocessStep final : public StepExecutor {
 public:
  /// The op must outlive the step.
  PreprocessStep(const PreprocessOp& op, std::int32_t tactic, const Tensors& tensors);

  void run(const ExecutionContext& context) override;

 private:
  /// One input, and how to find a frame's rows in it.
  struct Plane {
    StepTensor& tensor;
    std::optional<TensorDesc> given{};  // What follows is worked out from these two.
    bool lies_apart = false;
    std::optional<TensorDesc> staged{};  // This is set if the bytes of a row do not follow on.
    std::optional<TensorDesc> rows{};    // It describes the part of one frame that is read.
    std::uint64_t offset = 0;            // That part begins so many bytes into its frame.
  };

  void prepare();
  void find_rows(Plane& plane, int index) const;
  void add_plane(const Plane& plane, const ExecutionContext& context);
  void count_staged(std::uint64_t bytes);

  const PreprocessOp& op_;
  std::vector<Plane> planes_;
  StepTensor& to_;

  std::optional<TensorDesc> output_;  // It is empty until `prepare` has succeeded.
  PreprocessOp::Frames frames_{};
  Rect source_;
  frame::Batch batch_;  // It holds memory only while a job runs.
};

}  // namespace tbuf::detail
