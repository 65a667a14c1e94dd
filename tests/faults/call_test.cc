// Each call of a backend or an op fails in turn, at every position of a program.
#include <gmock/gmock.h>
#include <tbuf/tbuf.h>

#include <numeric>
#include <set>

#include "tests/faults/failing_op.h"

namespace tbuf::faults {
namespace {

using Buffer = std::unique_ptr<TensorBuffer>;
using Floats = std::vector<float>;
using testing::HasSubstr;

constexpr std::size_t count = 24;
constexpr std::size_t byte_count = count * sizeof(float);

TensorDesc floats(const char* name) { return {name, {2, count / 2}, DType::float32}; }

Floats ramp(float first) {
  Floats values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Floats values_of(TensorBuffer& buffer) {
  auto scope = buffer.read<float>();
  Floats values(scope.begin(), scope.end());
  scope.commit();
  return values;
}

/// Programs that check their own results. What one makes on demand outlives its failure, so running
/// it again shows that those objects still work.
class Programs {
 public:
  explicit Programs(std::string uri, Fields op_fields = {})
      : uri_(std::move(uri)), op_fields_(std::move(op_fields)) {}

  void allocation() {
    for (const MemoryKind kind : {MemoryKind::host, MemoryKind::shared, MemoryKind::device}) {
      for (int round = 0; round < 2; ++round) TensorBuffer::create(floats("brief"), device(), kind);
    }
    TensorBuffer::create(floats("ordered"), stream(0));
    TensorBuffer& owner = buffer(0, MemoryKind::device);
    const std::array addresses{owner.device_address({0, 0}).first,
                               owner.device_address({1, 0}).first};
    const Buffer unowned = TensorBuffer::create_unowned_device_tensor_buffer(
        owner.get_tensor(), addresses.data(), addresses.size(), device());
    unowned->copy_from_host(0, input().data(), byte_count, 0);
    EXPECT_EQ(values_of(owner), input_);
    if (device().backend() != "failing_streams") return;
    const MemoryHandle handle = owner.export_memory(MemoryHandle::Type::native);
    EXPECT_EQ(values_of(*TensorBuffer::import_memory(floats("import"), handle, device())), input_);
  }

  void blocking_copies() { copies(std::nullopt); }
  void queued_copies() { copies(stream(0)); }

  void scopes_and_syncs() {
    input();
    for (TensorBuffer* each : {&buffer(0, MemoryKind::shared), &buffer(1, MemoryKind::device)}) {
      // This scope's destructor cannot throw, so its failure comes from the next call.
      std::ranges::copy(input_, each->write<float>().begin());
      auto first = each->modify<float>(0, 1);
      first[0] = input_[0] = -input_[0];
      first.commit();
      each->sync_for_read();
      each->sync_for_write(4, 8);
      EXPECT_EQ(values_of(*each), input_);
    }
  }

  void two_streams() {
    TensorBuffer& first = buffer(0, MemoryKind::device);
    TensorBuffer& second = buffer(1, MemoryKind::shared);
    first.copy_from_host(0, input().data(), byte_count, 0, stream(0));
    stream(1).wait(stream(0).record());
    {
      const Buffer scratch = TensorBuffer::create(floats("scratch"), stream(1));
      TensorBuffer::copy_tensor_buffer(&first, scratch.get(), {}, stream(1));
      TensorBuffer::copy_tensor_buffer(scratch.get(), &second, {}, stream(1));
    }
    if (const Event done = stream(1).record(); !done.is_complete()) done.synchronize();
    EXPECT_EQ(values_of(second), input_);
  }

  void blocking_jobs() {
    TensorBuffer& own = *runner().get_outputs()[0];
    // A smaller batch changes the ops' shapes.
    for (const std::int64_t batch : {2, 1}) {
      const TensorDesc desc("in", {batch, count / 2}, DType::float32);
      runner().run({TensorBuffer::wrap_host(desc, input().data()).get()}, {&own});
      EXPECT_EQ(values_of(own)[count / 2 - 1], input_[count / 2 - 1] + 2);
    }
  }

  void queued_jobs() {
    TensorBuffer& in = *runner().get_inputs()[0];
    TensorBuffer& out = buffer(0, MemoryKind::device);
    out.fill_bytes(0);  // The second job reads it even if the first fails.
    in.copy_from_host(0, input().data(), byte_count, 0, stream(0));
    const auto [first, status] = runner().execute_async({&in}, {&out});
    const auto second = runner().execute_async({&out}, {&in}, stream(0)).first;
    if (runner().wait(first, 0) != 0) runner().wait(first);
    runner().wait(second);
    stream(0).synchronize();  // The copy may be found to fail after the first job has used it.
    EXPECT_EQ(values_of(in), ramp(input_[0] + 4));
  }

  void job_that_sizes_its_output() {
    op_fields_.set("late", "yes");
    const Buffer in = TensorBuffer::wrap_host(floats("in"), input().data());
    runner().wait(runner().execute_async({in.get()}, runner().get_outputs()).first);
    EXPECT_EQ(values_of(*runner().get_outputs()[0]), ramp(input_[0] + 2));
  }

  void buffer_manager() {
    if (!manager_) manager_.emplace(runner(TensorDesc("in", {-1, count / 2}, DType::float32)));
    // The second shape outgrows the manager's slab.
    for (const std::int64_t batch : {2, 5500}) {
      manager_->set_shape("in", {batch, count / 2});
      EXPECT_THAT(manager_->get_device_bindings(), testing::Each(testing::NotNull()));
      manager_->get_host_tensor("in").copy_from_host(0, input().data(), byte_count, 0);
      if (batch == 2) {
        manager_->copy_input_to_device_async(stream(0));
        runner().execute_async(manager_->get_inputs(), manager_->get_outputs(), stream(0));
        manager_->copy_output_to_host_async(stream(0));
        stream(0).synchronize();
      } else {
        manager_->copy_input_to_device();
        runner().run(manager_->get_inputs(), manager_->get_outputs());
        manager_->copy_output_to_host();
      }
      manager_->get_host_tensor("out").copy_to_host(0, output_.data(), byte_count, 0);
      EXPECT_EQ(output_, ramp(input_[0] + 2));
    }
  }

  /// Waits for what a failed program left queued, which may report that failure.
  void settle() {
    const auto quietly = [](const auto& wait) {
      try {
        wait();
      } catch (const Error& error) {
        EXPECT_NE(error.code(), ErrorCode::hazard) << error.what();
      }
    };
    for (const std::optional<Stream>& stream : streams_) {
      if (stream) quietly([&] { stream->synchronize(); });
    }
    if (runner_) quietly([&] { runner_->wait(-1); });
  }

 private:
  void copies(const std::optional<Stream>& on) {
    TensorBuffer& shared = buffer(0, MemoryKind::shared);
    TensorBuffer& first = buffer(1, MemoryKind::device);
    TensorBuffer& second = buffer(2, MemoryKind::device);
    const TensorDesc narrow_desc = floats("narrow").with_dtype(DType::int16).with_strides({16, 1});
    const Buffer narrow = TensorBuffer::create(narrow_desc, device(), MemoryKind::device);
    const Buffer far = TensorBuffer::create(floats("far"), Device::open("sim"), MemoryKind::device);
    second.fill_bytes(0, on);
    shared.copy_from_host(0, input().data(), byte_count, 0, on);
    TensorBuffer* from = &shared;
    for (TensorBuffer* to : {&first, narrow.get(), far.get(), &second}) {
      TensorBuffer::copy_tensor_buffer(std::exchange(from, to), to, {}, on);
    }
    second.copy_to_host(0, output_.data(), byte_count, 0, on);
    if (on) on->synchronize();
    EXPECT_EQ(output_, input_);
  }

  /// New values each time, so that an earlier run's result cannot pass for this one's.
  const Floats& input() {
    std::ranges::copy(ramp(input_[1] + 100), input_.begin());
    return input_;
  }

  const Device& device() { return device_ ? *device_ : device_.emplace(Device::open(uri_)); }

  const Stream& stream(std::size_t index) {
    return streams_[index] ? *streams_[index] : streams_[index].emplace(device());
  }

  TensorBuffer& buffer(std::size_t index, MemoryKind kind) {
    if (!buffers_[index]) buffers_[index] = TensorBuffer::create(floats("kept"), device(), kind);
    return *buffers_[index];
  }

  Runner& runner(const TensorDesc& input = floats("in")) {
    if (!runner_) runner_ = Runner::create(FailingOp::pipeline(input, op_fields_), device());
    return *runner_;
  }

  std::string uri_;
  Fields op_fields_;
  Floats input_ = Floats(count);
  Floats output_ = Floats(count);
  std::optional<Device> device_;
  std::array<std::optional<Stream>, 2> streams_;
  std::array<Buffer, 3> buffers_;
  std::unique_ptr<Runner> runner_;
  std::optional<BufferManager> manager_;
};

struct Program {
  const char* name;
  void (Programs::*run)();
};

constexpr Program programs[] = {
    {"allocation", &Programs::allocation},
    {"blocking_copies", &Programs::blocking_copies},
    {"queued_copies", &Programs::queued_copies},
    {"scopes_and_syncs", &Programs::scopes_and_syncs},
    {"two_streams", &Programs::two_streams},
    {"blocking_jobs", &Programs::blocking_jobs},
    {"queued_jobs", &Programs::queued_jobs},
    {"job_that_sizes_its_output", &Programs::job_that_sizes_its_output},
    {"buffer_manager", &Programs::buffer_manager},
};

constexpr std::array uris{"failing_bare", "failing_streams", "failing_streams?pool=1M",
                          "failing_sim?traps=0"};

std::optional<Error> error_of(Programs& subject, const Program& program) {
  try {
    (subject.*program.run)();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

/// Returns the slot that failed, or "" if the program has no call at the cue's position.
std::string fail_once(const Program& program, const char* uri, const Cue& cue) {
  Programs subject(uri);
  arm(cue);
  const std::optional<Error> error = error_of(subject, program);
  std::string slot = disarm();
  SCOPED_TRACE(testing::Message() << program.name << " on " << uri << ": status " << cue.status
                                  << (cue.persists ? " from " : " at ") << cue.position << ", "
                                  << slot << ": " << (error ? error->what() : "no error"));
  const bool is_lost = cue.status == TBUF_DEVICE_LOST && !slot.empty() && slot != "open";
  if (error) {
    EXPECT_THAT(error->what(), AnyOf(HasSubstr(injected), HasSubstr(is_lost ? "lost" : injected)));
    EXPECT_THAT(error->what(), HasSubstr("failing_"));
    EXPECT_EQ(error->code(),
              cue.status == TBUF_OUT_OF_MEMORY ? ErrorCode::out_of_memory : ErrorCode::device);
  } else if (!slot.empty()) {
    // Two calls are tried again: an allocation once memory is freed, and a binding's address.
    const bool is_retried = (slot == "allocate" && cue.status == TBUF_OUT_OF_MEMORY) ||
                            (slot == "resolve" && program.run == &Programs::buffer_manager);
    EXPECT_TRUE(is_retried && !cue.persists && !is_lost);
  }
  subject.settle();
  const std::optional<Error> again = error_of(subject, program);
  EXPECT_EQ(again.has_value(), is_lost) << (again ? again->what() : "");
  return slot;
}

class Faults : public testing::Test {
 protected:
  Faults() { register_failing_backends(); }

  void TearDown() override {
    EXPECT_THAT(audit(), testing::IsEmpty());
    EXPECT_EQ(FailingOp::instances, 0);
  }

  static void fail_each_call(tbuf_status status, bool persists) {
    std::set<std::string> slots;
    std::size_t runs = 0;
    for (const Program& program : programs) {
      for (const char* uri : uris) {
        for (Cue cue{0, status, persists};; ++cue.position, ++runs) {
          const std::string slot = fail_once(program, uri, cue);
          EXPECT_THAT(audit(), testing::IsEmpty()) << program.name << " on " << uri << ", " << slot;
          if (slot.empty()) break;
          slots.insert(slot);
        }
      }
    }
    std::cout << runs << " positions\n";
    EXPECT_EQ(slots.size(), 20) << "a slot never failed: " << testing::PrintToString(slots);
  }
};

TEST_F(Faults, EachCallFailsOnce) { fail_each_call(TBUF_DEVICE, false); }
TEST_F(Faults, EachCallRunsOutOfMemory) { fail_each_call(TBUF_OUT_OF_MEMORY, false); }
TEST_F(Faults, EveryCallFailsFromEachOn) { fail_each_call(TBUF_DEVICE, true); }
TEST_F(Faults, TheDeviceIsLostAtEachCall) { fail_each_call(TBUF_DEVICE_LOST, false); }

TEST_F(Faults, AWaitThatThrowsLeavesNoCopyRunning) {
  const Device device = Device::open("failing_streams");
  const Stream stream(device);
  const Buffer buffer = TensorBuffer::create(floats("buffer"), device);
  buffer->copy_from_host(0, ramp(1).data(), byte_count, 0);
  Floats output(count);
  buffer->copy_to_host(0, output.data(), byte_count, 0, stream);
  arm({0, TBUF_OUT_OF_MEMORY});
  EXPECT_THROW(stream.synchronize(), Error);
  EXPECT_EQ(disarm(), "record_event");
  EXPECT_EQ(output, ramp(1));
}

TEST_F(Faults, AJobThatCannotWaitForAReaderDoesNotOverwriteIt) {
  const Device device = Device::open("failing_streams");
  const Stream stream(device);
  const auto runner = Runner::create(FailingOp::pipeline(floats("in"), {}), device);
  const Buffer in = TensorBuffer::create(floats("in"), device, MemoryKind::device);
  const Buffer out = TensorBuffer::create(floats("out"), device, MemoryKind::device);
  in->copy_from_host(0, ramp(100).data(), byte_count, 0);
  out->copy_from_host(0, ramp(1).data(), byte_count, 0);
  Floats read(count);
  out->copy_to_host(0, read.data(), byte_count, 0, stream);
  arm({0, TBUF_DEVICE});
  const auto job = runner->execute_async({in.get()}, {out.get()}).first;
  EXPECT_THAT([&] { runner->wait(job); }, testing::ThrowsMessage<Error>(HasSubstr(injected)));
  EXPECT_EQ(disarm(), "wait_event");
  stream.synchronize();
  EXPECT_EQ(read, ramp(1));
}

TEST_F(Faults, AWriteThatCannotWaitForAReaderDoesNotOverwriteIt) {
  const Device device = Device::open("failing_streams");
  const Stream stream(device);
  const Buffer buffer = TensorBuffer::create(floats("buffer"), device, MemoryKind::device);
  buffer->copy_from_host(0, ramp(1).data(), byte_count, 0);
  Floats read(count);
  buffer->copy_to_host(0, read.data(), byte_count, 0, stream);
  arm({0, TBUF_DEVICE});
  EXPECT_THROW(buffer->fill_bytes(0), Error);
  EXPECT_EQ(disarm(), "wait_event");
  stream.synchronize();
  EXPECT_EQ(read, ramp(1));
}

TEST_F(Faults, ALostDeviceOpensAfreshOnceItsBuffersAreGone) {
  {
    const Buffer old = TensorBuffer::create(floats("old"), Device::open("failing_streams?pool=1M"));
    TensorBuffer::create(floats("pooled"), old->get_device());
    arm({0, TBUF_DEVICE_LOST});
    EXPECT_THROW(old->sync_for_write(), Error);
    disarm();
    EXPECT_THAT(
        [] { TensorBuffer::create(floats("new"), Device::open("failing_streams?pool=1M")); },
        testing::ThrowsMessage<Error>(HasSubstr("the device was lost")));
  }
  Programs("failing_streams?pool=1M").blocking_copies();
}

TEST_F(Faults, EachCallOfAnOpThrowsInTurn) {
  std::set<std::string> slots;
  for (const auto& [thrown, code, words] : {std::tuple{"Error", ErrorCode::io, injected},
                                            {"runtime_error", ErrorCode::device, injected},
                                            {"bad_alloc", ErrorCode::out_of_memory, "memory"},
                                            {"int", ErrorCode::device, "unknown exception"}}) {
    for (const Program& program : programs) {
      for (const char* uri : {"cpu", "sim", "planted"}) {
        for (std::size_t position = 0;; ++position) {
          Programs subject(uri, Fields().set("throws", thrown));
          arm({position, TBUF_DEVICE});
          const std::optional<Error> error = error_of(subject, program);
          const std::string slot = disarm();
          SCOPED_TRACE(testing::Message() << program.name << " on " << uri << ": " << thrown
                                          << " at " << position << ", " << slot);
          ASSERT_EQ(error.has_value(), !slot.empty()) << (error ? error->what() : "");
          if (!error) break;
          slots.insert(slot);
          EXPECT_EQ(error->code(), code);
          EXPECT_THAT(error->what(), AllOf(HasSubstr("'failing'"), HasSubstr(words)));
          subject.settle();
          EXPECT_NO_THROW((subject.*program.run)());
        }
      }
    }
  }
  EXPECT_EQ(slots.size(), 7) << "a slot never failed: " << testing::PrintToString(slots);
}

TEST_F(Faults, EverythingIsDestroyedInEachOrderWithJobsInFlight) {
  for (const char* uri : uris) {
    for (const bool is_lost : {false, true}) {
      std::array order{0, 1, 2, 3};
      do {
        Floats output(count);
        std::optional<Stream> stream(std::in_place, Device::open(uri));
        auto runner = Runner::create(FailingOp::pipeline(floats("in")), stream->device());
        Buffer in = TensorBuffer::create(floats("in"), stream->device());
        Buffer out = TensorBuffer::wrap_host(floats("out"), output.data());
        in->copy_from_host(0, ramp(1).data(), byte_count, 0);
        runner->execute_async({in.get()}, runner->get_outputs(), stream);
        runner->execute_async(runner->get_outputs(), {in.get()}, stream);
        runner->execute_async({in.get()}, {out.get()});
        if (is_lost) arm({0, TBUF_DEVICE_LOST});
        for (const int which : order) {
          if (which == 0) stream.reset();
          if (which == 1) runner.reset();
          if (which == 2) in.reset();
          if (which == 3) out.reset();
        }
        disarm();
        SCOPED_TRACE(testing::Message() << uri << ", " << testing::PrintToString(order));
        EXPECT_TRUE(is_lost || output == ramp(7));
        EXPECT_THAT(audit(), testing::IsEmpty());
      } while (std::ranges::next_permutation(order).found);
    }
  }
}

}  // namespace
}  // namespace tbuf::faults
