#include "core/runner/binder.h"

#include "core/base/text.h"
#include "core/buffer/buffer_state.h"
#include "core/memory/overlap.h"
#include "core/runner/fit.h"

namespace tbuf::detail {

Binder::Binder(Ports& ports, const Jobs& jobs)
    : ports_(ports), jobs_(jobs), input_count_(ports.input_descs().size()) {
  for (const TensorDesc* desc : ports.input_descs()) bindings_.push_back({{*desc, {}}});
  for (const TensorDesc* desc : ports.output_descs()) bindings_.push_back({{*desc, {}}});
  seen_.resize(bindings_.size());
  rooms_.resize(ports.output_descs().size());
}

// It delegates, so that the destructor runs if this throws.
Binder::Bound::Bound(Binder& binder, const std::vector<TensorBuffer*>& inputs,
                     const std::vector<TensorBuffer*>& outputs)
    : Bound(binder) {
  binder.ports_.check_count(true, inputs.size());
  binder.ports_.check_count(false, outputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) binder.bind_input(i, inputs[i]);
  if (binder.results_are_stale_) binder.describe_results();
  for (std::size_t i = 0; i < outputs.size(); ++i) binder.bind_output(i, outputs[i]);
  binder.refuse_overlap();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (auto& room = binder.rooms_[i]) binder.ports_.move_output(i, std::move(*room));
  }
}

Binder::Bound::~Bound() {
  for (BoundBuffer& binding : binder_.bindings_) binding.placement.pieces.clear();
  for (std::optional<Placement>& room : binder_.rooms_) room.reset();
}

void Binder::bind_input(std::size_t index, TensorBuffer* buffer) {
  const Placement& given = BufferState::use(buffer, "an input");
  Placement& bound = bindings_[index].placement;
  if (seen_[index] != given.desc) {
    const TensorDesc desc = fit_input(given.desc, *ports_.input_descs()[index]);
    if (desc.get_shape() != bound.desc.get_shape()) results_are_stale_ = true;
    bound.desc = desc;
    seen_[index] = given.desc;
  }
  bound.pieces = given.pieces;
}

void Binder::describe_results() {
  std::vector<TensorDesc> inputs;
  inputs.reserve(input_count_);
  for (std::size_t i = 0; i < input_count_; ++i) inputs.push_back(bindings_[i].placement.desc);
  std::vector<TensorDesc> results = ports_.describe_outputs(inputs);
  for (std::size_t i = 0; i < results_.size(); ++i) {
    // An earlier job may still be sizing the buffer that this one is about to look at.
    if (results_[i].is_dynamic() && !results[i].is_dynamic()) jobs_.finish();
    seen_[input_count_ + i].reset();
  }
  results_ = std::move(results);
  results_are_stale_ = false;
}

void Binder::bind_output(std::size_t index, TensorBuffer* buffer) {
  const TensorDesc& result = results_[index];
  const bool is_own = ports_.is_own_output(index, buffer);
  BoundBuffer& binding = bindings_[input_count_ + index];
  Placement& bound = binding.placement;
  binding.sized_by_job = result.is_dynamic() ? buffer : nullptr;
  if (result.is_dynamic()) {
    if (!is_own) {
      fail(ErrorCode::invalid_argument, "the size of the output ", result.to_string(),
           " depends on the data; pass the runner's own buffer, from get_outputs()");
    }
    bound.desc = result;
    return;
  }

  const Placement& now = BufferState::use(buffer, "an output");
  now.require_writable();
  if (is_own) rooms_[index] = ports_.room_for(index, result);
  const Placement& given = rooms_[index] ? *rooms_[index] : now;
  if (std::optional<TensorDesc>& seen = seen_[input_count_ + index]; seen != given.desc) {
    bound.desc = fit_output(given.desc, result, *ports_.output_descs()[index]);
    seen = given.desc;
  }
  const std::size_t items = std::max<std::size_t>(bound.geometry().batch, 1);
  bound.pieces.assign(given.pieces.begin(),
                      given.pieces.begin() + (given.lies_apart() ? items : 1));
}

void Binder::refuse_overlap() const {
  for (std::size_t i = input_count_; i < bindings_.size(); ++i) {
    const Placement& output = bindings_[i].placement;
    for (std::size_t j = 0; j < i; ++j) {
      const Placement& other = bindings_[j].placement;
      if (!share_elements(output, other)) continue;
      fail(ErrorCode::invalid_argument, "the output ", quote(output.name()), " overlaps ",
           quote(other.name()), "; give it memory of its own");
    }
  }
}

}  // namespace tbuf::detail
