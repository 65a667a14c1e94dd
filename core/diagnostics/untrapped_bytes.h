#pragma once

#include <utility>

#include "core/memory/span.h"

namespace tbuf::detail {

/// Until this ends, the program's accesses to some bytes do not trap, if they are a sanitizer's.
/// The span's memory and name must outlive it.
class UntrappedBytes {
 public:
  explicit UntrappedBytes(const Span& span) : span_(span.with(TBUF_SPAN_SCOPE)) {
    if (!span.memory->is_backends() || !span.memory->device()->checks_order()) {
      pointee_ = MappedObject::guarded_at(span.host(), span.size);
      const bool needs_no_sync = pointee_.memory && pointee_.memory->is_plain();
      span_.memory = needs_no_sync ? pointee_.memory.get() : nullptr;
      span_.offset = pointee_.offset;
    }
    tell<&tbuf_backend::begin_use>(span_);
  }
  UntrappedBytes(const UntrappedBytes&) = delete;
  UntrappedBytes& operator=(const UntrappedBytes&) = delete;

  /// It has work to do only after another error, which is the one to report.
  ~UntrappedBytes() {
    tbuf_error ignored;
    plugin::guard(&ignored, [&] { end(); });
  }

  void end() { tell<&tbuf_backend::end_use>(std::exchange(span_, {})); }

 private:
  template <auto slot>
  static void tell(const Span& span) {
    if (span.memory == nullptr) return;
    const tbuf_span bytes = span.abi();
    span.memory->device()->try_call<slot>(bytes.name, &bytes, "");
  }

  Span span_;
  MappedObject::Guarded pointee_;
};

}  // namespace tbuf::detail
