#pragma once

#include <chrono>
#include <cstdint>

namespace tbuf::command {

/// Shows on standard error how much of a large file is done, if that is a terminal. It leaves
/// nothing on the screen.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  void expect(std::uint64_t bytes) { total_ += bytes; }
  void advance(std::uint64_t bytes);
  void erase();

 private:
  using Clock = std::chrono::steady_clock;

  bool on_terminal_;
  bool drawn_ = false;
  std::uint64_t total_ = 0;
  std::uint64_t done_ = 0;
  Clock::time_point began_ = Clock::now();
  Clock::time_point drawn_at_;
};

}  // namespace tbuf::command
