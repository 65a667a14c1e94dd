#pragma once

#include "core/convert/plan/box.h"
#include "core/convert/simd/kernels.h"

namespace tbuf::convert {

/// Copies a box of whole-byte elements from one set of strides to another, with the kernel that
/// suits two of its axes.
class Move {
 public:
  Move(const Box& box, int element_bytes, const Kernels& kernels);

  /// False if it takes one element, or a few bytes, at a time.
  bool is_vectorised() const { return vectorised_; }

  /// True if it writes to many rows by turns, and so cannot stream.
  bool is_transposition() const { return transposes_; }

  void run(const std::byte* from, std::byte* to, const Traffic& traffic) const;

  /// Whether it is one grid of long rows, which `stream` needs.
  bool is_long_rows(const Kernels& kernels) const;
  void stream(const std::byte* from, std::byte* to, const Upcoming& upcoming,
              const Kernels& kernels) const;
  /// What a transposition of `from` reads first.
  Upcoming source_rows(const std::byte* from, int element_bytes) const;

 private:
  bool choose_swap(int element_bytes, const Kernels& kernels);
  bool choose_repetition(const Axis& inner, int element_bytes, const Kernels& kernels);
  bool choose_transposition(const Axis& inner, int element_bytes, const Kernels& kernels);

  Box outer_;  // This and the start are in bytes.
  Place start_{};
  GridKernel kernel_ = nullptr;
  Grid grid_{};
  bool vectorised_ = true;
  bool transposes_ = false;
};

}  // namespace tbuf::convert
