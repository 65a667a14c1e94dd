#pragma once

#include <map>
#include <memory>
#include <vector>

#include "core/runner/executor.h"
#include "core/runner/overlap_search.h"
#include "core/runner/shape_round.h"

namespace tbuf::detail {

/// Joins a runner's inputs and outputs to buffers: the runner's own, and those of each job. It
/// remembers the last job's descriptions, so that binding a job like it allocates nothing.
///
/// Any thread may call the first four methods. Other calls must not overlap.
class IoBinding {
 public:
  /// The graph and the executor must outlive it. `catch_up` calls `own_outputs` in the runner's
  /// turn. An own output calls it if the program looks at that while it has yet to follow the
  /// inputs.
  IoBinding(const Graph& graph, Executor& executor, std::function<void()> catch_up);

  const std::vector<const TensorDesc*>& input_descs() const { return inputs_.descs; }
  const std::vector<const TensorDesc*>& optional_descs() const { return optional_.descs; }
  const std::vector<const TensorDesc*>& output_descs() const { return outputs_.descs; }
  /// Checks the inputs against their declarations, and asks the ops what they give.
  std::vector<TensorDesc> describe_outputs(const std::vector<TensorDesc>& inputs) const;

  const std::vector<TensorBuffer*>& own_inputs();
  const std::vector<TensorBuffer*>& own_outputs();
  /// Resizes own buffers, so no job may be running.
  void set_input_shape(const std::string& name, const std::vector<std::int64_t>& shape);

  void allow_in_place(const std::string& output, const std::string& input);

  // ---- One job ----

  /// Which of the runner's calls the job is for.
  enum class Call { execute_async, run, evaluate };

  struct Unbind {
    void operator()(IoBinding* binding) const;
  };

  /// Checks a job's buffers, and resizes the own outputs among them. A refusal changes nothing. The
  /// binding holds their memory while the result lives, and only then may the calls below be made.
  [[nodiscard]] std::unique_ptr<IoBinding, Unbind> bind(const std::vector<TensorBuffer*>& inputs,
                                                        const std::vector<TensorBuffer*>& outputs,
                                                        Call call);

  JobBuffers& buffers() { return bound_; }

  /// Calls `visit(placement, TBUF_SPAN_READ or TBUF_SPAN_WRITE)` on each one that has its memory.
  template <class Visit>
  void for_each_buffer(Visit visit) const {
    for (std::size_t i = 0; i < bound_.placements.size(); ++i) {
      if (bound_.placements[i].pieces.empty()) continue;
      visit(bound_.placements[i], i < bound_.input_count() ? TBUF_SPAN_READ : TBUF_SPAN_WRITE);
    }
  }

  /// Makes the next use of each output that this queued job may size wait for it.
  void note_queued(const WorkRef& job);

 private:
  /// One input or output.
  struct Entry {
    TensorDesc declared;
    DeviceRef device;
    StepTensor& tensor;
    const Graph::Traits& traits;
    ResizableBuffer& own;
    bool is_confirmed = false;  // A job with the bound inputs' shapes has been queued before.
    std::optional<TensorDesc> last_checked{};  // A buffer described like this needs no new check.
    std::optional<Placement> new_room{};       // Where an own output goes if the job is accepted.

    TensorDesc checked_as_input(const TensorDesc& given) const;
    Placement room_for(const TensorDesc& desc) const;
  };

  /// All the inputs, or all the outputs.
  struct Side {
    const char* role;
    std::vector<Entry> entries{};
    std::vector<const TensorDesc*> descs{};
    std::vector<TensorBuffer*> own_buffers{};

    /// Takes up to `more` beyond its own.
    void require_count(std::size_t count, std::size_t more = 0) const;
    /// Returns null if there is none.
    const Entry* find(std::string_view name) const;
    const std::vector<TensorBuffer*>& allocate_own_buffers();
  };

  std::vector<TensorDesc> ask_ops(const std::vector<TensorDesc>& inputs) const;
  void resize_own_outputs(const Entry* changed, const TensorDesc* desc);
  void end_shape_round();
  void mark_outputs(bool are_behind);
  /// `index` counts as the job's placements do.
  const Entry& entry_at(std::size_t index) const;
  void bind_input(Entry& input, TensorBuffer* buffer, Placement& bound);
  void bind_output(std::size_t index, TensorBuffer* buffer, Call call);
  void bind_own_output(std::size_t index, Call call);
  void bind_checked_output(std::size_t index, const Placement& given);
  const std::vector<TensorDesc>& describe_results();

  const Graph& graph_;
  Side inputs_{"inputs"};
  Side optional_{"optional inputs"};
  Side outputs_{"outputs"};
  std::map<std::string_view, Entry*> inputs_by_name_;
  ShapeRound shape_round_;
  const std::function<void()> catch_up_;
  OverlapSearch overlap_search_;
  JobBuffers bound_;
  bool is_bound_ = false;
  std::optional<std::vector<TensorDesc>> results_;  // What the bound inputs' shapes give, if known.
};

}  // namespace tbuf::detail
