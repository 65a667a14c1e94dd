#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/runner/executor.h"
#include "core/runner/overlap_search.h"
#include "core/runner/shape_round.h"

namespace tbuf::detail {

/// Joins a runner's inputs and outputs to buffers: the runner's own, and those of each job. It
/// remembers the last job's descriptions, so that binding a job like it allocates nothing.
///
/// Any thread may call the first three methods. Other calls must not overlap.
class IoBinding {
 public:
  /// The graph and the executor must outlive it. `catch_up` calls `own_outputs` in the runner's
  /// turn. An own output calls it if the program looks at that while it has yet to follow the
  /// inputs.
  IoBinding(const Graph& graph, Executor& executor, std::function<void()> catch_up);

  const std::vector<const TensorDesc*>& input_descs() const { return inputs_.descs; }
  const std::vector<const TensorDesc*>& output_descs() const { return outputs_.descs; }
  /// Checks the inputs against their declarations, and asks the ops what they give.
  std::vector<TensorDesc> describe_outputs(const std::vector<TensorDesc>& inputs) const;

  const std::vector<TensorBuffer*>& own_inputs();
  const std::vector<TensorBuffer*>& own_outputs();
  /// Resizes own buffers, so no job may be running.
  void set_input_shape(const std::string& name, const std::vector<std::int64_t>& shape);

  // ---- One job ----

  struct Unbind {
    void operator()(IoBinding* binding) const;
  };

  /// Checks a job's buffers, and resizes the own outputs among them. A refusal changes nothing. The
  /// binding holds their memory while the result lives, and only then may the calls below be made.
  [[nodiscard]] std::unique_ptr<IoBinding, Unbind> bind(const std::vector<TensorBuffer*>& inputs,
                                                        const std::vector<TensorBuffer*>& outputs);

  /// The inputs, then the outputs. One whose size depends on the data is dynamic, with no pieces.
  std::span<const Placement> buffers() const { return bound_; }

  /// Calls `visit(placement, TBUF_SPAN_READ or TBUF_SPAN_WRITE)` on each one that has its memory.
  template <class Visit>
  void for_each_buffer(Visit visit) const {
    for (std::size_t i = 0; i < bound_.size(); ++i) {
      if (bound_[i].pieces.empty()) continue;
      visit(bound_[i], i < inputs_.entries.size() ? TBUF_SPAN_READ : TBUF_SPAN_WRITE);
    }
  }

  /// Makes the next use of each output that this queued job sizes wait for it.
  void note_queued(const WorkRef& job);

 private:
  /// One input or output.
  struct Entry {
    TensorDesc declared;
    DeviceRef device;
    ResizableBuffer& own;
    BlockSlot slot;
    std::optional<TensorDesc> last_checked{};  // A buffer described like this needs no new check.
    std::optional<Placement> new_room{};       // Where an own output goes if the job is accepted.

    Placement room_for(const TensorDesc& desc) const;
  };

  /// All the inputs, or all the outputs.
  struct Side {
    const char* role;
    std::vector<Entry> entries{};
    std::vector<const TensorDesc*> descs{};
    std::vector<TensorBuffer*> own_buffers{};

    void require_count(std::size_t count) const;
    const std::vector<TensorBuffer*>& allocate_own_buffers();
  };

  std::vector<TensorDesc> ask_ops(const std::vector<TensorDesc>& inputs) const;
  void resize_own_outputs(const Entry* changed, const TensorDesc* desc);
  void end_shape_round();
  void mark_outputs(bool are_behind);
  void bind_input(Entry& input, TensorBuffer* buffer, Placement& bound);
  void bind_output(Entry& output, TensorBuffer* buffer, const TensorDesc& result, Placement& bound);
  void describe_results();

  const Graph& graph_;
  Side inputs_{"inputs"};
  Side outputs_{"outputs"};
  std::map<std::string_view, Entry*> inputs_by_name_;
  ShapeRound shape_round_;
  const std::function<void()> catch_up_;
  OverlapSearch overlap_search_;
  std::vector<Placement> bound_;
  std::optional<std::vector<TensorDesc>> results_;  // What the bound inputs' shapes give, if known.
};

}  // namespace tbuf::detail
