#pragma once

#include <array>
#include <functional>
#include <vector>

#include "tests/model/dice.h"
#include "tests/model/program.h"

namespace tbuf::model {

/// Makes a program right by construction. It puts each step that it is given behind the syncs and
/// waits that the rules in docs/concepts.md ask for.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(Dice& dice) : dice_(dice) {}

  const Program& program() const { return program_; }

  /// Returns the new buffer, whole. The next step must write all of it, on that stream if any.
  Operand allocate(const Allocation& allocation, int stream);
  void add(const Step& step);
  /// Adds `trigger`, with a callback that queues `queued`.
  void add_with_callback(const Step& trigger, Step queued);
  Program finish();

 private:
  /// How much of each stream's work is known to come before some point.
  using Clock = std::array<std::size_t, stream_devices.size()>;
  using Filter = std::function<bool(const Step&)>;

  struct Work {
    bool is_before(const Clock& clock) const { return number <= clock[step.stream]; }

    Step step;
    std::size_t number;  ///< Its place on its stream, from 1.
  };

  struct Callback {
    Step queued;
    Clock clock;  ///< The work that has ended when it runs.
  };

  Operand whole_buffer(std::size_t buffer) const;
  void append(Step step);
  void append_call(const Step& step);

  void guard_owners_end(const Step& step);
  void guard_free(const Step& step);
  void guard_raw_access(const Step& step);
  void guard_call(const Step& step, const Clock& ended = {});

  void order(int stream, bool is_guard, const Filter& must_precede, const Clock& ended = {});
  void wait_on_host(int stream, bool is_guard);
  void forget_work_before(const Clock& clock);
  void await_callbacks_near(const Footprint& used);
  void await_all_callbacks();

  void keep_device_off_lines(const Operand& written);
  void flush(const Footprint& used);
  void fetch(const Operand& read);
  void set_stale(const Footprint& bytes, bool stale);

  Dice& dice_;
  Program program_;
  std::vector<bool> stale_;     ///< By address: the device wrote it, and nothing has fetched it.
  std::vector<Operand> dirty_;  ///< Raw writes that no sync has covered.
  std::vector<Work> running_;   ///< Queued work that the host has not waited for.
  std::vector<Callback> callbacks_;  ///< Those that the host has not waited for.
  std::array<Clock, stream_devices.size()> clocks_{};
};

}  // namespace tbuf::model
