#include "tests/model/executor.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <future>
#include <thread>

#include "tests/model/buffers.h"
#include "tests/model/prerequisites.h"
#include "tests/model/waits.h"

namespace tbuf::model {
namespace {

/// Calls `visit(byte)` on each of the operand's bytes in order, at the address that data() gives.
template <class Visit>
void for_each_raw_byte(TensorBuffer& buffer, const Operand& operand, Visit visit) {
  const std::size_t width = operand.view.bits / 8;
  for (Range left : operand.dense_ranges) {
    while (left.size() > 0) {
      const auto [item, row, column] = operand.view.index_of(left.begin / width);
      const auto [address, contiguous] = buffer.data({item, row, column});
      for (std::size_t i = left.begin % width; i < contiguous && left.size() > 0; ++i) {
        visit(reinterpret_cast<volatile std::uint8_t*>(address)[i]);
        ++left.begin;
      }
    }
  }
}

/// The batch index and the offset in that item at which a host copy of the operand begins.
std::pair<std::size_t, std::size_t> start_of(const Operand& operand) {
  const std::size_t item_size = operand.view.item_size();
  if (item_size == 0) return {0, operand.offset};
  return {operand.offset / item_size, operand.offset % item_size};
}

class Executor {
 public:
  Executor(const Program& program, Machine& machine)
      : program_(program),
        machine_(machine),
        buffers_(program, machine),
        reads_(program.steps.size()),
        sources_(program.steps.size()),
        callbacks_(program.steps.size()),
        delayed_(program.steps.size()) {}

  // After an error, queued work and callbacks may still use the members. The second round waits for
  // what the callbacks of the first one queued.
  ~Executor() {
    for (int round = 0; round < 2; ++round) {
      for (const Stream& stream : machine_.streams()) {
        std::packaged_task<void()>([&] { stream.synchronize(); })();
      }
    }
  }

  Reads run(std::size_t thread_count) {
    if (thread_count > 1) {
      take_on_threads(thread_count);
    } else {
      for (std::size_t index = 0; index < program_.steps.size(); ++index) take(index);
    }
    for (const Stream& stream : machine_.streams()) stream.synchronize();
    clear_spare_halves();
    return reads_;
  }

 private:
  using Callback = std::function<void(const std::exception_ptr&)>;

  void take_on_threads(std::size_t thread_count) {
    const auto earlier = prerequisites(program_);
    std::vector<std::packaged_task<void()>> tasks;
    std::vector<std::shared_future<void>> taken;
    for (std::size_t index = 0; index < earlier.size(); ++index) {
      tasks.emplace_back([&, index] {
        for (const std::size_t other : earlier[index]) taken[other].get();
        take(index);
      });
      taken.push_back(tasks.back().get_future());
    }
    std::vector<std::jthread> threads;
    threads.reserve(thread_count);
    for (std::size_t thread = 0; thread < thread_count; ++thread) {
      threads.emplace_back([&, thread] {
        for (std::size_t index = thread; index < tasks.size(); index += thread_count)
          tasks[index]();
      });
    }
    threads.clear();
    for (const auto& step : taken) step.get();
  }

  /// An odd count of 4-bit elements leaves half a byte of what was read with no set value.
  void clear_spare_halves() {
    for (std::size_t index = 0; index < reads_.size(); ++index) {
      const Operand& read = program_.steps[index].from;
      const std::size_t bits = read.view.element_count() * read.view.bits;
      if (!reads_[index].empty() && (read.offset + read.size) * 8 > bits)
        reads_[index].back() &= 0xF;
    }
  }

  std::optional<Stream> stream_of(const Step& step) const {
    if (step.stream == no_stream) return std::nullopt;
    return machine_.streams()[step.stream];
  }

  /// Makes the buffers of a fill or a copy now, and returns the call.
  std::function<void()> prepare_call(const Step& step) {
    const Buffer to = buffers_.reach(step.to.view);
    if (step.action == Action::fill) {
      return [&, to] { to->fill_bytes(bytes_of(step)[0], stream_of(step)); };
    }
    return [&, to, from = buffers_.reach(step.from.view)] {
      TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, stream_of(step));
    };
  }

  /// The callback of a step. It does not throw: its error comes out where the program waits for it.
  Callback prepare_callback(std::size_t index) {
    const std::size_t queued = program_.steps[index].callback.value();
    const auto task = std::make_shared<std::packaged_task<void(const std::exception_ptr&)>>(
        [call = prepare_call(program_.steps[queued])](const std::exception_ptr& error) mutable {
          if (error) std::rethrow_exception(error);
          std::exchange(call, {})();
        });
    callbacks_[queued] = task->get_future();
    return [task](const std::exception_ptr& error) { (*task)(error); };
  }

  void write_from_host(std::size_t index) {
    const Step& step = program_.steps[index];
    const Buffer to = buffers_.reach(step.to.view);
    Bytes& bytes = sources_[index] = bytes_of(step);
    if (step.callback) {
      // The source is spoilt as it is released, so a release that comes too early shows.
      const auto release = [&bytes, callback = prepare_callback(index)] {
        std::ranges::fill(bytes, 0);
        callback(nullptr);
      };
      const auto from = TensorBuffer::wrap_host(dense_desc(step.to.view), bytes.data(), release);
      TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, stream_of(step));
    } else if (step.stream != no_stream || step.seed % 2 == 0) {
      const auto [item, offset] = start_of(step.to);
      to->copy_from_host(item, bytes.data(), bytes.size(), offset, stream_of(step));
    } else {
      auto scope = to->write<std::byte>(step.to.offset, step.to.size);
      std::memcpy(scope.data(), bytes.data(), bytes.size());
      scope.commit();
    }
  }

  void read_to_host(const Step& step, Bytes& bytes) {
    const Buffer from = buffers_.reach(step.from.view);
    bytes.resize(step.from.size);
    if (step.stream != no_stream || step.seed % 2 == 0) {
      const auto [item, offset] = start_of(step.from);
      from->copy_to_host(item, bytes.data(), bytes.size(), offset, stream_of(step));
    } else {
      const auto scope = from->read<std::byte>(step.from.offset, step.from.size);
      std::memcpy(bytes.data(), scope.data(), bytes.size());
    }
  }

  void modify(const Operand& part) {
    auto scope = buffers_.reach(part.view)->modify<std::byte>(part.offset, part.size);
    for (std::byte& byte : scope) byte = static_cast<std::byte>(static_cast<int>(byte) + 1);
    scope.commit();
  }

  void run_job(const Step& step) {
    const Buffer from = buffers_.reach(step.from.view);
    const Buffer to = buffers_.reach(step.to.view);
    if (step.stream == no_stream) {
      return machine_.runner(program_.home(step.from).device, no_stream)
          .run({from.get()}, {to.get()});
    }
    machine_.runner(stream_devices[step.stream], step.stream)
        .execute_async({from.get()}, {to.get()}, stream_of(step));
  }

  void sync(const Step& step) {
    const bool flushes = step.action == Action::sync_for_write;
    const Operand& part = flushes ? step.to : step.from;
    const Buffer buffer = buffers_.reach(part.view);
    if (part.is_whole() && step.seed % 2 == 0) {
      return flushes ? buffer->sync_for_write() : buffer->sync_for_read();
    }
    flushes ? buffer->sync_for_write(part.offset, part.size)
            : buffer->sync_for_read(part.offset, part.size);
  }

  /// Waits for the callback that queues this step.
  void await_trigger(std::size_t index) {
    const std::size_t trigger = program_.steps[index].trigger.value();
    if (const std::optional<Event>& delayed = delayed_[trigger]) end_delay(*delayed);
    await_callback(std::move(callbacks_[index]));
  }

  void take(std::size_t index) {
    const Step& step = program_.steps[index];
    if (step.trigger) return await_trigger(index);
    call_library(index);
    if (step.callback && stream_devices[step.stream] == slow_sim) {
      delayed_[index] = machine_.streams()[step.stream].record();
    }
  }

  void call_library(std::size_t index) {
    const Step& step = program_.steps[index];
    switch (step.action) {
      case Action::nothing:
        return;
      case Action::allocate:
        return buffers_.allocate(step, stream_of(step));
      case Action::import_memory:
        return buffers_.import_memory(step);
      case Action::drop_owner:
        return buffers_.drop_owner(step.to.view.buffer());
      case Action::free:
        return buffers_.free(step.to.view.buffer());
      case Action::raw_write: {
        const Bytes bytes = bytes_of(step);
        return for_each_raw_byte(*buffers_.reach(step.to.view), step.to,
                                 [next = bytes.begin()](auto& byte) mutable { byte = *next++; });
      }
      case Action::raw_read:
        return for_each_raw_byte(*buffers_.reach(step.from.view), step.from,
                                 [&](std::uint8_t byte) { reads_[index].push_back(byte); });
      case Action::host_write:
        return write_from_host(index);
      case Action::host_read:
        return read_to_host(step, reads_[index]);
      case Action::modify:
        return modify(step.to);
      case Action::fill:
      case Action::copy:
        return prepare_call(step)();
      case Action::run:
        return run_job(step);
      case Action::sync_for_write:
      case Action::sync_for_read:
        return sync(step);
      case Action::wait_event:
        return machine_.streams()[step.stream].wait(machine_.streams()[step.awaited].record());
      case Action::wait_on_host:
        return wait_on_host(machine_.streams()[step.stream], step.seed);
      case Action::on_complete:
        return machine_.streams()[step.stream].record().on_complete(prepare_callback(index));
    }
  }

  const Program& program_;
  Machine& machine_;
  Buffers buffers_;
  // Each of these has an entry for each step, which only that step and its callback touch.
  Reads reads_;
  std::vector<Bytes> sources_;
  std::vector<std::future<void>> callbacks_;
  std::vector<std::optional<Event>> delayed_;  ///< A callback's work, where sim holds that back.
};

}  // namespace

Reads execute(const Program& program, Machine& machine, std::size_t thread_count) {
  return Executor(program, machine).run(thread_count);
}

}  // namespace tbuf::model
