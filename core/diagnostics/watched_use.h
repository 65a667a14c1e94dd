#pragma once

#include <optional>
#include <string>

#include "core/diagnostics/contents_watch.h"
#include "core/diagnostics/findings.h"
#include "core/stream/failure_log.h"

namespace tbuf::detail {

/// One use of some work, as the race check remembers it until the program has waited for the work.
/// It keeps only borrowed memory alive, since any other must be released when the work ends.
struct WatchedUse {
  explicit WatchedUse(const Use& use);

  /// Whether the bytes are a sanitizer's, through whichever buffer or pointer.
  bool concerns_a_sanitizer() const;
  /// Whether the bytes are the host's, and only their contents can show a missing wait.
  bool needs_contents_watched() const;

  /// Sets `file`.
  void find_file();

  /// Tells a sanitizing backend that the work uses the bytes from now on, or no longer. These
  /// report the fault that it finds, and `end` also that of `contents`.
  void begin(const std::string& work) const;
  void end(const std::string& work) const;

  Span span;
  TensorDesc tensor;          ///< It owns the span's name.
  FailureLog::Result result;  ///< It has the footprint, and a weak reference to the memory.
  MemoryRef borrowed;
  MappedObject::Guarded pointee;  ///< The sanitizer's memory that a bare pointer leads into.
  std::optional<ContentsWatch> contents;
  /// The file that holds the bytes, as a memfd does. An unknown one is behind a mapping that the
  /// program made itself, and may be any other.
  enum class File { none, known, unknown } file = File::none;

 private:
  /// The span under which the backend knows the bytes.
  Span backends_span() const;
};

/// Reports two uses that nothing orders.
void report_race(const WatchedUse& mine, const std::string& my_work, const WatchedUse& theirs,
                 const std::string& their_work, const OriginRef& their_origin);

/// Returns "bytes [0, 4) of 'x'", for a range that counts from the span's first byte.
std::string describe_bytes(const Span& span, std::uint64_t from, std::uint64_t to);

}  // namespace tbuf::detail
