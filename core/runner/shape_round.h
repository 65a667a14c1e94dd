#pragma once

#include <cstddef>

namespace tbuf::detail {

/// Decides when outputs follow, while a program sets the shapes of many inputs one by one.
///
/// Asking the ops takes time in proportion to all the inputs, so asking after every call would be
/// quadratic. They are asked after each of a round's first calls, and after its last. Between
/// those, the outputs are behind until something needs them, which ends the round.
class ShapeRound {
 public:
  /// A whole round has one call for each of `length` inputs.
  explicit ShapeRound(std::size_t length) : length_(length) {}

  /// Whether the next call is to ask the ops.
  bool asks_next() const { return calls_ < prompt_calls || is_last(); }
  bool outputs_are_behind() const { return calls_ > prompt_calls; }

  /// Counts a call that has succeeded.
  void count_call() { calls_ = is_last() ? 0 : calls_ + 1; }
  /// Call once the outputs have caught up.
  void end() { calls_ = 0; }

 private:
  static constexpr std::size_t prompt_calls = 8;

  bool is_last() const { return calls_ + 1 >= length_; }

  std::size_t length_;
  std::size_t calls_ = 0;
};

}  // namespace tbuf::detail
