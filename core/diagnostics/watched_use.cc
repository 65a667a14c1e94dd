#include "core/diagnostics/watched_use.h"

#include <string_view>

#include "core/base/text.h"

namespace tbuf::detail {
namespace {

/// Calls the slot for up to `most` parts of the span, and counts those that it accepts in `told`.
template <auto slot>
void tell_backend(const Span& span, const std::string& work, std::size_t& told,
                  std::size_t most = SIZE_MAX) {
  Memory& memory = *span.memory;
  if (!memory.is_on_device() || !memory.device()->checks_order()) return;
  span.for_each_simulated_part([&](const Span& part) {
    if (told == most) return;
    const tbuf_span bytes = part.abi();
    memory.device()->try_call<slot>(part.name, &bytes, work.c_str());
    ++told;
  });
}

std::size_t fingerprint_of(const Span& span) {
  std::size_t all = 0;
  span.for_each_run([&](const Span& run) {
    all = all * 31 +
          std::hash<std::string_view>()({reinterpret_cast<const char*>(run.host()), run.size});
  });
  return all;
}

std::string describe(const Span& span, std::uint64_t from, std::uint64_t to) {
  return concat("bytes [", span.tensor_offset + from, ", ", span.tensor_offset + to, ") of ",
                quote(span.name));
}

/// Says what `use` does to the range in which it meets `other`.
std::string describe_meeting(const WatchedUse& use, const WatchedUse& other) {
  std::uint64_t from = 0;
  std::uint64_t to = use.span.size;
  for (const auto& [space, mine] : use.result.bytes.addresses) {
    for (const auto& [other_space, theirs] : other.result.bytes.addresses) {
      if (space != other_space || !overlap(mine, theirs)) continue;
      from = std::max(mine.begin, theirs.begin) - mine.begin;
      to = std::min(mine.begin + mine.size, theirs.begin + theirs.size) - mine.begin;
    }
  }
  return concat(use.span.writes() ? " writes " : " reads ", describe(use.span, from, to));
}

}  // namespace

WatchedUse::WatchedUse(const Use& use)
    : span(use.span),
      tensor(use.tensor),
      result(use),
      borrowed(use.memory->is_borrowed() ? use.memory : nullptr) {}

void WatchedUse::begin(const std::string& work) const {
  std::size_t begun = 0;
  try {
    tell_backend<&tbuf_backend::begin_use>(span, work, begun);
  } catch (const Error&) {
    // A backend that takes no regions may have accepted some of the runs.
    std::size_t ended = 0;
    tbuf_error ignored;
    plugin::guard(&ignored,
                  [&] { tell_backend<&tbuf_backend::end_use>(span, work, ended, begun); });
    throw;
  }
}

void WatchedUse::end(const std::string& work) const {
  std::size_t ended = 0;
  tell_backend<&tbuf_backend::end_use>(span, work, ended);
}

bool WatchedUse::reads_plain_memory() const {
  return span.memory->is_plain() && !span.writes() && !span.is_sparse();
}

void WatchedUse::note_contents() { fingerprint = fingerprint_of(span); }

void WatchedUse::check_contents(const std::string& work) const {
  if (!fingerprint || *fingerprint == fingerprint_of(span)) return;
  fail(ErrorCode::hazard, "the host wrote within ", describe(span, 0, span.size), " while ", work,
       " was using them. Wait for it before writing");
}

void refuse_race(const WatchedUse& mine, const std::string& my_work, const WatchedUse& theirs,
                 const std::string& their_work) {
  fail(ErrorCode::hazard, "two streams use the same bytes with no event between them: ", my_work,
       describe_meeting(mine, theirs), ", while ", their_work, describe_meeting(theirs, mine),
       ". Call second.wait(first.record()), or wait for the first on the host");
}

}  // namespace tbuf::detail
