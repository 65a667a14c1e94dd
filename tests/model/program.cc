#include "tests/model/program.h"

#include <random>

#include "tbuf/abi/failure.h"

namespace tbuf::model {
namespace {

using plugin::concat;

std::string describe(const View::Axes& axes) {
  return concat("{", axes[0], ",", axes[1], ",", axes[2], "}");
}

std::string describe(const char* role, const Operand& operand) {
  if (operand.empty()) return {};
  constexpr std::array routes{"", "first import of ", "second import of ", "address of "};
  const View& view = operand.view;
  std::string text = concat(role, routes.at(static_cast<std::size_t>(view.route)));
  for (const std::size_t origin : view.origins) {
    text += concat("b", origin / buffer_pitch, "+", origin % buffer_pitch, " ");
  }
  text += concat("uint", view.bits, describe(view.shape));
  if (!view.is_dense()) text += concat(" strides ", describe(view.strides));
  if (!operand.is_whole()) text += concat(" bytes ", operand.offset, "+", operand.size);
  return text;
}

}  // namespace

bool conflict(const Step& a, const Step& b) {
  return a.to.claim.overlaps(b.to.claim) || a.to.claim.overlaps(b.from.claim) ||
         a.from.claim.overlaps(b.to.claim);
}

Bytes bytes_of(const Step& step) {
  Bytes bytes(step.to.size * step.to.dense_ranges.size(), static_cast<std::uint8_t>(step.seed));
  if (step.action == Action::fill) return bytes;
  std::minstd_rand random(step.seed);
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random() >> 8);
  return bytes;
}

std::string to_string(const Program& program) {
  constexpr std::array names{
      "nothing",  "allocate",       "import_memory", "drop_owner", "free",         "raw_write",
      "raw_read", "host_write",     "host_read",     "modify",     "fill",         "copy",
      "run",      "sync_for_write", "sync_for_read", "wait_event", "wait_on_host", "on_complete"};
  std::string text;
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    text += concat(i, ": ", names.at(static_cast<std::size_t>(step.action)),
                   describe(" from ", step.from), describe(" to ", step.to));
    if (step.action == Action::allocate) {
      const Allocation& home = program.home(step.to);
      text += concat(" of kind ", static_cast<int>(home.kind), " on ", device_uris[home.device]);
    }
    if (step.stream != no_stream) text += concat(" on stream ", step.stream);
    if (step.awaited != no_stream) text += concat(" for stream ", step.awaited);
    if (step.callback) text += concat(", whose callback queues step ", *step.callback);
    if (step.trigger) text += concat(", queued by the callback of step ", *step.trigger);
    text += '\n';
  }
  return text;
}

}  // namespace tbuf::model
