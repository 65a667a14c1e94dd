#include <array>
#include <source_location>

#include "tbuf/abi/failure.h"
#include "tests/model/dice.h"
#include "tests/model/loop.h"

namespace tbuf::model {
namespace {

/// Each style below reads as the program that it stands for.
class LoopWriter {
 public:
  explicit LoopWriter(std::uint32_t seed) : dice_(seed) {}

  Loop generate() {
    for (std::size_t count = dice_.between(1, 3); count > 0; --count) {
      const std::size_t most = dice_.one_in(30) ? 1'500'000 : dice_.one_in(3) ? 30'000 : 300;
      loop_.sizes.push_back(static_cast<std::int64_t>(dice_.between(1, most)));
    }
    loop_.uses_scopes = dice_.one_in(3);
    constexpr std::array styles{&LoopWriter::blocking,       &LoopWriter::on_one_stream,
                                &LoopWriter::on_two_streams, &LoopWriter::preparing_early,
                                &LoopWriter::reading_late,   &LoopWriter::with_two_managers};
    (this->*dice_.pick(styles))();
    return loop_;
  }

 private:
  using enum LoopStep::Call;

  void add(LoopStep::Call call, int stream = no_stream, int frames_ahead = 0,
           std::source_location place = std::source_location::current()) {
    const LoopStep step{call, static_cast<int>(place.line()), frame_ + frames_ahead, manager_,
                        stream};
    loop_.steps.insert(loop_.steps.end(), call == job ? jobs_per_frame_ : 1, step);
  }

  void blocking() {
    for (; frame_ < frame_count_; ++frame_) {
      add(write);
      add(upload);
      add(job);
      add(download);
      add(read);
    }
  }

  void on_one_stream() {
    for (; frame_ < frame_count_; ++frame_) {
      add(write);
      add(upload, 0);
      add(job, 0);
      add(download, 0);
      add(wait_on_host, 0);
      add(read);
    }
  }

  void on_two_streams() {
    for (; frame_ < frame_count_; ++frame_) {
      add(write);
      add(upload, 0);
      add(wait_event, 1);
      add(job, 1);
      add(wait_event, 0);
      add(download, 0);
      add(wait_on_host, 0);
      add(read);
    }
  }

  void preparing_early() {
    const bool writes_before_the_job = dice_.one_in(2);
    add(write);
    for (; frame_ < frame_count_; ++frame_) {
      add(upload, 0);
      add(wait_on_host, 0);
      if (writes_before_the_job) add(write, no_stream, 1);
      add(job, 0);
      if (!writes_before_the_job) add(write, no_stream, 1);
      add(download, 0);
      add(wait_on_host, 0);
      add(read);
    }
  }

  void reading_late() {
    for (; frame_ < frame_count_; ++frame_) {
      add(write);
      add(upload, 0);
      add(job, 0);
      if (frame_ > 0) add(read, no_stream, -1);
      add(download, 0);
      add(wait_on_host, 0);
    }
    add(read, no_stream, -1);
  }

  void with_two_managers() {
    for (; frame_ < frame_count_ + 2; ++frame_) {
      manager_ = frame_ % 2;
      add(wait_on_host, manager_);
      if (frame_ >= 2) add(read, no_stream, -2);
      if (frame_ >= frame_count_) continue;
      add(write);
      add(upload, manager_);
      add(job, manager_);
      add(download, manager_);
    }
  }

  Dice dice_;
  const int frame_count_ = static_cast<int>(dice_.between(1, 5));
  const std::size_t jobs_per_frame_ = dice_.one_in(4) ? 2 : 1;
  int frame_ = 0;
  int manager_ = 0;
  Loop loop_;
};

}  // namespace

Loop generate_loop(std::uint32_t seed) { return LoopWriter(seed).generate(); }

std::string to_string(const Loop& loop) {
  constexpr std::array calls{"write", "upload",     "job",         "download",
                             "read",  "wait_event", "wait_on_host"};
  std::string text = loop.uses_scopes ? "scopes on" : "pointers to";
  for (const std::int64_t size : loop.sizes) text += plugin::concat(" ", size);
  text += " bytes\n";
  for (const LoopStep& step : loop.steps) {
    text += plugin::concat("line ", step.line, ": ", calls.at(static_cast<std::size_t>(step.call)),
                           ", frame ", step.frame, ", manager ", step.manager, ", stream ",
                           step.stream, "\n");
  }
  return text;
}

}  // namespace tbuf::model
