#include "core/diagnostics/race_checker.h"

#include <algorithm>
#include <span>
#include <string_view>

#include "core/base/text.h"

namespace tbuf::detail::hazards {
namespace {

std::string describe(const Span& span) {
  return concat("bytes [", span.tensor_offset, ", ", span.tensor_offset + span.size, ") of ",
                quote(span.name));
}

const char* verb(const Span& span) { return span.writes() ? " writes " : " reads "; }

std::size_t fingerprint(const Span& span) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(span.host()), span.size});
}

template <auto slot>
void tell(const Use& use, const std::string& label) {
  if (!use.memory->is_on_device() || !use.memory->device()->checks_order()) return;
  const tbuf_span span = use.span.abi();
  use.memory->device()->try_call<slot>(use.span.name, &span, label.c_str());
}

std::exception_ptr end(std::span<const Use> uses, const std::string& label) noexcept {
  std::exception_ptr first;
  for (const Use& use : uses) {
    try {
      tell<&tbuf_backend::end_use>(use, label);
    } catch (...) {
      if (!first) first = std::current_exception();
    }
  }
  return first;
}

bool writes_to(const Work& work, const Span& read) {
  return std::ranges::any_of(work.uses, [&](const Use& use) { return conflict(use.span, read); });
}

}  // namespace

bool conflict(const Span& a, const Span& b) {
  return (a.writes() || b.writes()) && intersection(a, b).size > 0;
}

void refuse_race(const Work& work, const Work& earlier) {
  for (const Use& mine : work.uses) {
    for (const Use& theirs : earlier.uses) {
      if (!conflict(mine.span, theirs.span)) continue;
      fail(ErrorCode::hazard,
           "two streams use the same bytes with no event between them: ", work.label,
           verb(mine.span), describe(intersection(mine.span, theirs.span)), ", while ",
           earlier.label, " on another stream", verb(theirs.span),
           describe(intersection(theirs.span, mine.span)),
           ". Call second.wait(first.record()), or wait for the first on the host");
    }
  }
}

void begin_uses(const Work& work) {
  std::size_t begun = 0;
  try {
    for (; begun < work.uses.size(); ++begun) {
      tell<&tbuf_backend::begin_use>(work.uses[begun], work.label);
    }
  } catch (...) {
    end(std::span(work.uses).first(begun), work.label);
    throw;
  }
}

std::exception_ptr end_uses(const Work& work) noexcept { return end(work.uses, work.label); }

void watch_host_memory(Work& work, const std::vector<WorkRef>& queued) {
  for (Use& use : work.uses) {
    if (!use.memory->is_plain() || use.span.writes() || use.span.is_sparse()) continue;
    const auto is_writer = [&](const WorkRef& other) { return writes_to(*other, use.span); };
    if (!writes_to(work, use.span) && std::ranges::none_of(queued, is_writer)) {
      use.fingerprint = fingerprint(use.span);
    }
  }
}

void check_host_memory(const Work& work) {
  for (const Use& use : work.uses) {
    if (!use.fingerprint || *use.fingerprint == fingerprint(use.span)) continue;
    fail(ErrorCode::hazard, "the host wrote within ", describe(use.span), " while ", work.label,
         " was using them. Wait for it before writing");
  }
}

}  // namespace tbuf::detail::hazards
