#include "tools/tbuf/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "core/base/text.h"

namespace tbuf::command {
namespace {

constexpr std::uint64_t mebibyte = 1 << 20;
/// Less than this is done before a bar could be read.
constexpr std::uint64_t least_bytes_shown = 32 * mebibyte;
constexpr std::chrono::milliseconds redraw_interval(100);
constexpr std::size_t bar_width = 30;

std::size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressBar::ProgressBar() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::advance(std::uint64_t bytes) {
  done_ += bytes;
  if (!on_terminal_ || total_ < least_bytes_shown) return;
  const Clock::time_point now = Clock::now();
  if (drawn_ && done_ < total_ && now - drawn_at_ < redraw_interval) return;

  const double part = static_cast<double>(done_) / static_cast<double>(total_);
  std::string bar(static_cast<std::size_t>(part * bar_width), '#');
  bar.resize(bar_width, '-');
  std::string line = concat(static_cast<int>(part * 100), "% [", bar, "] ", done_ / mebibyte,
                            " of ", total_ / mebibyte, " MiB");
  const double seconds = std::chrono::duration<double>(now - began_).count();
  if (seconds >= 1 && done_ > 0 && done_ < total_) {
    line += concat(", ", static_cast<std::int64_t>(seconds / part - seconds) + 1, " s left");
  }
  // A line that wrapped could not be drawn over.
  std::cerr << concat('\r', line.substr(0, terminal_columns() - 1), "\x1b[K");
  drawn_ = true;
  drawn_at_ = now;
}

void ProgressBar::erase() {
  if (std::exchange(drawn_, false)) std::cerr << "\r\x1b[K";
}

}  // namespace tbuf::command
