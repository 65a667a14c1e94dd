#pragma once

#include <optional>
#include <string>

#include "core/stream/failure_log.h"

namespace tbuf::detail {

/// One use of some work, as the race check remembers it until the program has waited for the work.
/// It keeps only borrowed memory alive, since any other must be released when the work ends.
struct WatchedUse {
  explicit WatchedUse(const Use& use);

  /// Tells a sanitizing backend that the work uses the bytes from now on, or no longer. These throw
  /// the fault that it finds.
  void begin(const std::string& work) const;
  void end(const std::string& work) const;

  /// Whether this reads ordinary host memory, whose changes no backend can see.
  bool reads_plain_memory() const;
  /// Remembers the contents of such memory, so that `check_contents` can throw if they change.
  void note_contents();
  void check_contents(const std::string& work) const;

  Span span;
  TensorDesc tensor;          ///< It owns the span's name.
  FailureLog::Result result;  ///< It has the footprint, and a weak reference to the memory.
  MemoryRef borrowed;
  std::optional<std::size_t> fingerprint;
};

/// Throws the report of two uses that nothing orders.
[[noreturn]] void refuse_race(const WatchedUse& mine, const std::string& my_work,
                              const WatchedUse& theirs, const std::string& their_work);

}  // namespace tbuf::detail
