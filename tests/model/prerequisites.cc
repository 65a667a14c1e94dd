#include "tests/model/prerequisites.h"

namespace tbuf::model {
namespace {

/// The cache lines that a step uses, those of the step that its callback queues included.
struct Lines {
  void add(const Program& program, const Step& step) {
    const bool fetches =
        step.stream == no_stream && !step.from.empty() && program.home(step.from).has_two_sides();
    used = used | (step.from.claim | step.to.claim).whole_lines();
    changed = changed | step.to.claim.whole_lines();
    if (fetches) changed = used;
    // A view is made from the buffers of all its items, even those that the step leaves alone.
    for (const View* view : {&step.from.view, &step.to.view}) {
      for (const std::size_t origin : view->origins)
        used = used | Footprint({{origin, origin + 1}});
    }
    if (step.callback) add(program, program.steps[*step.callback]);
  }

  bool conflict_with(const Lines& other) const {
    return changed.overlaps(other.used) || used.overlaps(other.changed);
  }

  Footprint used;
  Footprint changed;
};

bool is_wait(const Step& step) {
  return step.action == Action::wait_event || step.action == Action::wait_on_host ||
         step.callback || step.trigger;
}

}  // namespace

std::vector<std::vector<std::size_t>> prerequisites(const Program& program) {
  const std::vector<Step>& steps = program.steps;
  std::vector<Lines> lines(steps.size());
  std::vector<std::vector<std::size_t>> all(steps.size());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    lines[i].add(program, steps[i]);
    // A wait follows all that was queued before it. A step that meets queued work follows the waits
    // since that work, as any of them may be what orders the two.
    bool meets_queued_work = false;
    for (std::size_t j = 0; j < i; ++j) {
      const bool conflicts = lines[i].conflict_with(lines[j]);
      const bool is_queued = steps[j].stream != no_stream;
      if (conflicts || (is_wait(steps[i]) && is_queued) ||
          (is_wait(steps[j]) && meets_queued_work)) {
        all[i].push_back(j);
      }
      meets_queued_work = meets_queued_work || (conflicts && is_queued);
    }
  }
  return all;
}

}  // namespace tbuf::model
