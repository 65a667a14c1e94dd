// Ten times as many inputs or bindings take about ten times the work. The work is counted, in the
// descriptions that an op is shown and in allocations. benchmarks/growth_races.cc times it.
#include <unistd.h>

#include <random>

#include "tests/core/runner/test_ops.h"
#include "tests/support/allocations.h"
#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

using Buffer = std::unique_ptr<TensorBuffer>;
using Sizes = std::vector<std::int64_t>;

/// Copies each input to an output of its own, as an engine with a cache for each layer might.
struct CopyEach {
  static constexpr const char* name = "copy_each";
  static constexpr const char* version = "1";
  static inline std::size_t inputs_shown = 0;

  explicit CopyEach(const plugin::FieldReader&) {}

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
    inputs_shown += inputs.size();
    for (const tbuf_tensor* input : inputs) outputs.add(*input);
  }

  void enqueue(const plugin::Call& call) const {
    for (std::size_t i = 0; i < call.input_count(); ++i) {
      std::copy_n(call.input(i).item<char>(0), call.input(i).size(), call.output(i).item<char>(0));
    }
  }
};

std::string input_name(int index) { return "x" + std::to_string(index); }

std::unique_ptr<Runner> copier(int count, const Sizes& shape, const char* uri = "cpu") {
  [[maybe_unused]] static const bool registered =
      (register_op(plugin::op_creator<CopyEach>()), true);
  Pipeline pipeline{.steps = {{Op(CopyEach::name)}}};
  for (int i = 0; i < count; ++i) {
    pipeline.inputs.emplace_back(input_name(i), shape, DType::uint8);
    pipeline.steps[0].inputs.push_back(input_name(i));
    pipeline.steps[0].outputs.push_back("y" + std::to_string(i));
  }
  pipeline.outputs = pipeline.steps[0].outputs;
  return Runner::create(pipeline, Device::open(uri));
}

template <class Body>
void expect_linear(Body body) {
  const auto cost_of = [&](int count) {
    CopyEach::inputs_shown = 0;
    const std::size_t allocations = allocations_in([&] { body(count); });
    return std::pair(allocations, CopyEach::inputs_shown);
  };
  cost_of(1);  // The first call opens the device and registers the op.
  const auto [few_allocations, few_shown] = cost_of(30);
  const auto [many_allocations, many_shown] = cost_of(300);
  EXPECT_LE(many_allocations, 12 * few_allocations);
  EXPECT_LE(many_shown, 12 * few_shown);
}

TEST(Growth, ARunnersInputsAreSetOneByOne) {
  expect_linear([](int count) {
    const auto runner = copier(count, {-1});
    const std::vector<TensorBuffer*>& outputs = runner->get_outputs();
    for (const std::int64_t size : {2, 5}) {
      for (int i = 0; i < count; ++i) runner->set_input_shape(input_name(i), {size});
      for (const TensorBuffer* output : outputs)
        ASSERT_EQ(output->get_tensor()->get_shape(), Sizes{size});
      runner->run(runner->get_inputs(), outputs);
    }
  });
}

TEST(Growth, AManagersInputsAreSetAndFilledOneByOne) {
  expect_linear([](int count) {
    const auto runner = copier(count, {-1});
    BufferManager buffers(*runner);
    for (const std::int64_t size : {2, 5}) {
      for (int i = 0; i < count; ++i) {
        buffers.set_shape(input_name(i), {size});
        buffers.get_host_tensor(input_name(i)).fill_bytes(size);
      }
      buffers.copy_input_to_device();
      runner->run(buffers.get_inputs(), buffers.get_outputs());
      ASSERT_EQ(values_of<std::uint8_t>(*buffers.get_outputs().back()),
                std::vector<std::uint8_t>(size, size));
    }
  });
}

TEST(Growth, ForeignMemoryIsBoundOneByOne) {
  expect_linear([](int count) {
    const auto runner = copier(count, {4});
    BufferManager buffers(*runner);
    const Tensor foreign({4}, DType::uint8, runner->get_device());
    for (int i = 0; i < count; ++i) {
      buffers.set_binding(input_name(i), foreign.buffer().get());
      ASSERT_EQ(buffers.get_device_bindings()[i], foreign.ptr());
    }
  });
}

TEST(ManyInputs, OutputsFollowWhenOnlySomeAreSet) {
  constexpr int count = 20;
  auto runner = copier(count, {-1});
  BufferManager buffers(*runner);
  const std::vector<TensorBuffer*>& held = runner->get_outputs();
  const auto set_first = [&](int some, std::int64_t size) {
    for (int i = 0; i < some; ++i) {
      if (runner) runner->set_input_shape(input_name(i), {size});
      buffers.set_shape(input_name(i), {size});
    }
  };
  set_first(count, 1);
  const std::vector<TensorBuffer*>& held_by_manager = buffers.get_outputs();
  for (int some = 1; some <= count; ++some) {
    const Sizes wanted{some + 1};
    set_first(some, wanted[0]);
    if (some > 8 && some < count) buffers.copy_input_to_device();
    EXPECT_EQ(held[some - 1]->get_tensor()->get_shape(), wanted);
    EXPECT_EQ(held_by_manager[some - 1]->get_tensor()->get_shape(), wanted);
    runner->run(runner->get_inputs(), held);
    buffers.copy_output_to_host();
  }
  runner.reset();
  set_first(12, 100);
  EXPECT_EQ(buffers.size("y11"), 100);
}

TEST(ManyInputs, AnOverlapIsFoundByEveryNameOfTheBytes) {
  constexpr int count = 40;
  const TensorDesc desc("part", {4}, DType::uint8);
  std::mt19937 random(11);
  for (const char* uri : {"cpu", "sim"}) {
    const auto runner = copier(count, {4}, uri);
    const Device device = runner->get_device();
    const Buffer all = TensorBuffer::create({"all", {8 * count + 8}, DType::uint8}, device);
    all->fill_bytes(0);
    std::vector<Buffer> parts;
    parts.reserve(2 * count);
    for (int i = 0; i < 2 * count; ++i) parts.push_back(all->view(desc, 4 * i));
    std::ranges::shuffle(parts, random);
    std::vector<TensorBuffer*> inputs;
    std::vector<TensorBuffer*> outputs;
    for (int i = 0; i < count; ++i) {
      inputs.push_back(parts[i / 2].get());  // Inputs may share their bytes.
      outputs.push_back(parts[count + i].get());
    }
    runner->run(inputs, outputs);
    if (device.backend() == "cpu") {
      EXPECT_EQ(allocations_in([&] { runner->run(inputs, outputs); }), 0);
    }

    for (int trial = 0; trial < 30; ++trial) {
      TensorBuffer& victim = *(trial % 2 == 0 ? inputs : outputs)[1 + random() % (count - 1)];
      const Buffer alias =
          trial % 3 == 0 ? victim.view(desc)
          : trial % 3 == 1
              ? TensorBuffer::wrap_device(desc, victim.device_address({3}).first, device)
              : TensorBuffer::wrap_host(desc, reinterpret_cast<void*>(victim.data({3}).first));
      std::vector<TensorBuffer*> changed = outputs;
      changed[0] = alias.get();
      EXPECT_REFUSED(runner->run(inputs, changed), invalid_argument, "overlaps") << uri << trial;
    }

    const Buffer even = all->view(desc.with_strides({2}), 8 * count);
    const Buffer odd = all->view(desc.with_strides({2}), 8 * count + 1);
    inputs[0] = even.get();
    outputs[0] = odd.get();
    runner->run(inputs, outputs);
  }
}

TEST(ManyInputs, TwoImportsOfOneObjectOverlap) {
  const auto runner = copier(40, {4});
  const TensorDesc desc("shared", {4}, DType::uint8);
  const Buffer original = TensorBuffer::create(desc, Device::open("cpu?shareable=1"));
  const MemoryHandle handle = original->export_memory(MemoryHandle::Type::memfd);
  const Buffer imported = TensorBuffer::import_memory(desc, handle, runner->get_device());
  close(static_cast<int>(handle.value));
  std::vector<TensorBuffer*> inputs = runner->get_inputs();
  std::vector<TensorBuffer*> outputs = runner->get_outputs();
  inputs[7] = original.get();
  outputs[31] = imported.get();
  EXPECT_REFUSED(runner->run(inputs, outputs), invalid_argument, "overlaps");
}

}  // namespace
}  // namespace tbuf
