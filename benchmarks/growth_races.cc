// The same work at one size and at ten times that size. Races are named "growth/WORK/DEVICE".
#include <tbuf/abi/op_adapter.h>
#include <tbuf/tbuf.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "benchmarks/backlog.h"
#include "benchmarks/race.h"

namespace tbuf::bench {
namespace {

using SharedBuffer = std::shared_ptr<TensorBuffer>;

SharedBuffer filled(const TensorDesc& desc, const Device& device, int value) {
  SharedBuffer buffer = TensorBuffer::create(desc, device, MemoryKind::device);
  buffer->fill(value);
  return buffer;
}

/// Separate buffers: sources that hold 7, and as many targets that hold 0.
struct ManyBuffers {
  ManyBuffers(const TensorDesc& desc, const Device& device, int count) {
    for (int i = 0; i < count; ++i) {
      sources.push_back(owners.emplace_back(filled(desc, device, 7)).get());
      targets.push_back(owners.emplace_back(filled(desc, device, 0)).get());
    }
  }

  std::vector<SharedBuffer> owners;
  std::vector<TensorBuffer*> sources;
  std::vector<TensorBuffer*> targets;
};

/// Runs the contender once, and requires that it leaves `value` all over `result`.
Contender checked(Contender contender, TensorBuffer& result, int value) {
  run_once(contender);
  const Access<const std::uint8_t> bytes = result.read<std::uint8_t>();
  require(std::ranges::count(bytes, value) == std::ssize(bytes), "every byte has arrived");
  return contender;
}

// ---- Streams ----

struct PitchedCopy {
  PitchedCopy(const Device& device, int rows)
      : from(filled({"from", {rows, 128}, DType::uint8}, device, 7)->slice(1, 0, 64)),
        to(filled({"to", {rows, 128}, DType::uint8}, device, 0)->slice(1, 0, 64)),
        stream(device),
        gate(device) {}

  void queue() const { TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, stream); }

  SharedBuffer from;
  SharedBuffer to;
  Stream stream;
  Gate gate;
};

Contender copying_rows(const Device& device, int rows) {
  const auto copy = std::make_shared<PitchedCopy>(device, rows);
  const auto run = [copy] {
    copy->queue();
    copy->stream.synchronize();
  };
  return checked({.run = run}, *copy->to, 7);
}

Contender queueing_rows(const Device& device, int rows) {
  const auto copy = std::make_shared<PitchedCopy>(device, rows);
  Contender queueing = repeating("", 10, [copy](int) { copy->queue(); });
  queueing.before = [copy] { copy->gate.hold(copy->stream); };
  queueing.after = [copy] {
    copy->gate.open();
    copy->stream.synchronize();
  };
  return checked(queueing, *copy->to, 7);
}

Contender working_off(const Device& device, int streams, int pieces) {
  return {.run = [backlog = std::make_shared<Backlog>(device, streams), pieces] {
    backlog->pile_up(pieces);
    backlog->drain();
  }};
}

/// Two streams take turns to fill one buffer, and each turn waits for an event of the last.
Contender chaining_events(const Device& device, int events) {
  const SharedBuffer baton = filled({"baton", {256}, DType::uint8}, device, 0);
  const auto run = [baton, events, streams = std::array{Stream(device), Stream(device)},
                    gate = std::make_shared<Gate>(device)] {
    gate->hold(streams[1]);
    for (int i = 0; i < events; ++i) {
      streams[i % 2].wait(streams[1 - i % 2].record());
      baton->fill_bytes(i + 1 == events ? 7 : 1, streams[i % 2]);
    }
    gate->open();
    for (const Stream& stream : streams) stream.synchronize();
  };
  return checked({.run = run}, *baton, 7);
}

// ---- Buffers ----

/// Joins two sets of separate buffers, and copies one to the other on a stream.
Contender copying_items(const Device& device, int count) {
  const ManyBuffers buffers({"item", {1, 64}, DType::uint8}, device, count);
  const auto run = [buffers, stream = Stream(device)] {
    TensorBuffer::copy_tensor_buffer(TensorBuffer::from_items(buffers.sources).get(),
                                     TensorBuffer::from_items(buffers.targets).get(), {}, stream);
    stream.synchronize();
  };
  return checked({.run = run}, *buffers.targets.back(), 7);
}

Contender saving_strided_int4(const Device& device, int mebibytes) {
  namespace fs = std::filesystem;
  const SharedBuffer crop =
      filled({"crop", {mebibytes << 10, 2112}, DType::int4}, device, 7)->slice(1, 0, 2048);
  const fs::path path =
      fs::temp_directory_path() / ("tbuf_growth_" + std::to_string(getpid()) + ".bin");
  return {.run = [crop, path] { save(path, *crop); },
          .after =
              [crop, path] {
                const std::uintmax_t size = fs::file_size(path);
                fs::remove(path);
                require(size == crop->get_tensor()->get_data_size(), "the file is whole");
              }};
}

// ---- Runners ----

/// An op with an output for each input, as an engine with a cache for each layer has.
struct CopyEach {
  static constexpr const char* name = "copy_each";
  static constexpr const char* version = "1";

  explicit CopyEach(const plugin::FieldReader&) {}

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) {
    for (const tbuf_tensor* input : inputs) outputs.add(*input);
  }

  void enqueue(const plugin::Call& call) {
    for (std::size_t i = 0; i < call.input_count(); ++i) {
      std::copy_n(call.input(i).item<char>(0), call.input(i).size(), call.output(i).item<char>(0));
    }
  }
};

Pipeline copying_each(int count, std::int64_t size) {
  Pipeline pipeline{.steps = {{Op(CopyEach::name)}}};
  for (int i = 0; i < count; ++i) {
    pipeline.inputs.push_back({"x" + std::to_string(i), {size}, DType::uint8});
    pipeline.steps[0].inputs.push_back(pipeline.inputs.back().get_name());
    pipeline.steps[0].outputs.push_back("y" + std::to_string(i));
  }
  pipeline.outputs = pipeline.steps[0].outputs;
  return pipeline;
}

/// Gives every input one size and then another, through a Runner or a BufferManager.
template <class Owner>
Contender setting_shapes(const Pipeline& pipeline, const std::shared_ptr<Owner>& owner,
                         auto set_shape) {
  return {.run = [names = pipeline.steps[0].inputs, owner, set_shape] {
    for (const std::int64_t size : {2, 3}) {
      for (const std::string& name : names) std::invoke(set_shape, *owner, name, std::vector{size});
      require(owner->get_outputs().back()->get_tensor()->get_shape()[0] == size, "outputs follow");
    }
  }};
}

Contender setting_runners_inputs(const Device& device, int count) {
  const Pipeline pipeline = copying_each(count, -1);
  return setting_shapes<Runner>(pipeline, Runner::create(pipeline, device),
                                &Runner::set_input_shape);
}

Contender setting_managers_inputs(const Device& device, int count) {
  const Pipeline pipeline = copying_each(count, -1);
  const auto manager = std::make_shared<BufferManager>(*Runner::create(pipeline, device));
  return setting_shapes(pipeline, manager, &BufferManager::set_shape);
}

Contender binding(const Device& device, int count) {
  return {.run = [device, inputs = copying_each(count, 4).inputs,
                  foreign = filled({"foreign", {4}, DType::uint8}, device, 7)] {
    BufferManager manager(inputs, {}, device);
    for (const TensorDesc& input : inputs) manager.set_binding(input.get_name(), foreign.get());
    manager.copy_input_to_device();
    require(manager.get_inputs().back()->read<std::uint8_t>()[3] == 7, "the memory is bound");
  }};
}

/// Makes a runner, and queues one job with all its inputs and outputs.
Contender running_wide_job(const Device& device, int count) {
  const ManyBuffers buffers({"tensor", {4}, DType::uint8}, device, count);
  const auto run = [device, pipeline = copying_each(count, 4), buffers] {
    const auto runner = Runner::create(pipeline, device);
    runner->wait(runner->execute_async(buffers.sources, buffers.targets).first);
  };
  return checked({.run = run}, *buffers.targets.back(), 7);
}

void add_growth(const std::string& work, int few, Contender (*make)(const Device&, int)) {
  const std::string prefix = "growth/" + work + "/";
  for (const std::string backend : {"cpu", "sim"}) {
    add_race(prefix + backend, [=] {
      const Device device = prompt_device(backend);
      std::vector contenders{make(device, few), make(device, 10 * few)};
      contenders[0].name = "few";
      contenders[1].name = "many";
      return contenders;
    });
  }
}

}  // namespace

void add_growth_races() {
  register_op(plugin::op_creator<CopyEach>());
  add_growth("rows", 1000, copying_rows);
  add_growth("queued_rows", 1000, queueing_rows);
  add_growth("backlog", 100, [](const Device& on, int count) { return working_off(on, 1, count); });
  add_growth("streams", 2,
             [](const Device& on, int count) { return working_off(on, count, 1000); });
  add_growth("events", 60, chaining_events);
  add_growth("items", 300, copying_items);
  add_growth("runner_inputs", 100, setting_runners_inputs);
  add_growth("manager_inputs", 100, setting_managers_inputs);
  add_growth("bindings", 100, binding);
  add_growth("wide_job", 100, running_wide_job);
  add_growth("int4_saved", 8, saving_strided_int4);
}

}  // namespace tbuf::bench
