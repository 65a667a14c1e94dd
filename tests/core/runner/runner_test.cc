#include <array>
#include <cmath>

#include "tests/core/runner/test_ops.h"
#include "tests/support/allocations.h"
#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

using test_ops::scale;
using test_ops::scaling;
using test_ops::witness;
using Buffer = std::unique_ptr<TensorBuffer>;
using Floats = std::vector<float>;
using Sizes = std::vector<std::int64_t>;

TensorDesc floats(const char* name, Sizes shape) {
  return {name, std::move(shape), DType::float32};
}

class Runners : public testing::TestWithParam<const char*> {
 protected:
  std::unique_ptr<Runner> runner_for(const Pipeline& pipeline) const {
    return Runner::create(pipeline, device_);
  }
  Buffer input(Sizes shape, const Floats& values) const {
    return holding(floats("in", std::move(shape)), values, device_);
  }
  Buffer output(Sizes shape) const {
    return TensorBuffer::create(floats("out", std::move(shape)), device_);
  }

  const Device device_ = Device::open(GetParam());
};

INSTANTIATE_TEST_SUITE_P(, Runners, testing::Values("cpu", "sim"));

TEST_P(Runners, StepsPassTensorsOnAndEachRunnerHasItsOwnClones) {
  const Op convert("convert", Fields().set("dtype", "float32").set("layout", "NCW").set("mean", 1));
  const Pipeline pipeline{{TensorDesc("image", {1, 2, 2}, DType::uint8).with_layout("NWC")},
                          {{convert, {"image"}, {"real"}},
                           {scale(2), {"real"}, {"double"}},
                           {scale(10), {"double"}, {"negated"}, 1}},
                          {"negated", "double"}};
  EXPECT_EQ(witness.instances, 2);
  auto runner = runner_for(pipeline);
  EXPECT_EQ(witness.instances, 4);
  EXPECT_EQ(*runner->get_output_tensors()[0], floats("negated", {1, 2, 2}).with_layout("NCW"));

  set_values<std::uint8_t>(*runner->get_inputs()[0], {1, 2, 3, 4});
  runner->run(runner->get_inputs(), runner->get_outputs());
  EXPECT_EQ(values_of<float>(*runner->get_outputs()[0]), (Floats{0, -40, -20, -60}));
  EXPECT_EQ(values_of<float>(*runner->get_outputs()[1]), (Floats{0, 4, 2, 6}));
  EXPECT_EQ(runner->statistics().bytes_staged, 0);
  runner.reset();
  EXPECT_EQ(witness.instances, 2);
}

TEST_P(Runners, ACloneOutlivesItsOriginalAndCountsItsOwnJobs) {
  auto runner = runner_for(scaling({-1}));
  runner->allow_in_place("y", "x");
  runner->evaluate({input({1}, {1}).get()});
  const auto clone = runner->clone();
  runner.reset();
  const Buffer x = input({2}, {1, 2});
  clone->run({x.get()}, {x.get()});
  EXPECT_EQ(values_of<float>(*x), (Floats{2, 4}));
  EXPECT_EQ(clone->statistics().jobs, 1);
  EXPECT_TRUE(clone->get_providers().empty());
}

TEST_P(Runners, EvaluateReturnsNewOutputsOrTheFilledPartOfGivenOnes) {
  const auto runner = runner_for(scaling({-1, 2}));
  const auto first = runner->evaluate({input({2, 2}, {1, 2, 3, 4}).get()});
  const Buffer room = input({3, 2}, Floats(6, 9));
  const auto second = runner->evaluate({input({1, 2}, {5, 6}).get()}, {room.get()});
  EXPECT_EQ(*first.at(0)->get_tensor(), floats("y", {2, 2}));
  EXPECT_EQ(values_of<float>(*first[0]), (Floats{2, 4, 6, 8}));
  EXPECT_EQ(values_of<float>(*second.at(0)), (Floats{10, 12}));
  EXPECT_EQ(values_of<float>(*room), (Floats{10, 12, 9, 9, 9, 9}));
  EXPECT_REFUSED(runner->evaluate({room.get()}, {nullptr, nullptr}), invalid_argument, "1 outputs");
}

TEST_P(Runners, ACallersBufferTakesAnOutputThatDependsOnTheDataIfItFits) {
  const auto runner = runner_for({.steps = {{Op("positives")}}});
  const Buffer x = input({3}, {1, -2, 3});
  const Buffer right = output({2});
  runner->wait(runner->execute_async({x.get()}, {right.get()}).first);
  EXPECT_EQ(values_of<float>(*right), (Floats{1, 3}));
  EXPECT_EQ(runner->statistics().bytes_staged, 0);
  // Only `evaluate` can say how much of a larger one was filled.
  const Buffer larger = output({3});
  EXPECT_REFUSED(runner->run({x.get()}, {larger.get()}), invalid_argument, "[2]", "[3]");
  EXPECT_EQ(values_of<float>(*runner->evaluate({x.get()}, {larger.get()})[0]), (Floats{1, 3}));
  EXPECT_REFUSED(runner->evaluate({x.get()}, {output({1}).get()}), invalid_argument, "[2]", "[1]");
}

TEST_P(Runners, AnOutputLiesOnAnInputOnlyAsAllowed) {
  const auto runner = runner_for(scaling({-1}));
  const Buffer state = input({3}, {1, 2, 3});
  EXPECT_REFUSED(runner->run({state.get()}, {state.get()}), invalid_argument, "overlaps");
  runner->allow_in_place("y", "x");
  runner->execute_async({state.get()}, {state.get()});
  runner->evaluate({state.get()});
  EXPECT_EQ(values_of<float>(*state), (Floats{4, 8, 12}));
  EXPECT_EQ(runner->statistics().bytes_staged, 0);
  EXPECT_REFUSED(runner->run({state->slice(0, 0, 2).get()}, {state->slice(0, 1, 3).get()}),
                 invalid_argument, "overlaps");
  EXPECT_REFUSED(runner->allow_in_place("x", "x"), invalid_argument, "no output 'x'");
  EXPECT_REFUSED(runner->allow_in_place("y", "y"), invalid_argument, "no input 'y'");

  const auto forked = runner_for(
      {{floats("x", {3})}, {{scale(2), {"x"}, {"a"}}, {scale(3), {"x"}, {"b"}}}, {"a", "b"}});
  EXPECT_REFUSED(forked->allow_in_place("a", "x"), invalid_argument, "later step 2");
  forked->allow_in_place("b", "x");
  const auto both = forked->evaluate({state.get()});
  EXPECT_EQ(values_of<float>(*both[0]), (Floats{8, 16, 24}));
  EXPECT_EQ(values_of<float>(*state), (Floats{12, 24, 36}));
}

TEST_P(Runners, TensorsBetweenStepsShareMemoryOnceTheyAreRead) {
  constexpr std::int64_t count = 1 << 12;
  Pipeline pipeline{.inputs = {floats("0", {count})}, .outputs = {"20", "late"}};
  for (int i = 0; i < 20; ++i) {
    pipeline.steps.push_back({scale(2), {std::to_string(i)}, {std::to_string(i + 1)}});
  }
  pipeline.steps.push_back({scale(1), {"3"}, {"late"}});
  const auto runner = runner_for(pipeline);
  const Buffer x = input({count}, Floats(count, 1));
  const auto& outputs = runner->get_outputs();
  const std::uint64_t before = device_.statistics().bytes_allocated;
  runner->run({x.get()}, outputs);
  // Two take turns, and one waits for the last step. The rest is the ops' workspaces.
  EXPECT_EQ((device_.statistics().bytes_allocated - before) / (count * sizeof(float)), 3);
  EXPECT_EQ(values_of<float>(*outputs[0]), Floats(count, 1 << 20));
  EXPECT_EQ(values_of<float>(*outputs[1]), Floats(count, 8));
}

TEST_P(Runners, AJobIsAsynchronousAndAWaitThatTimesOutCanBeRepeated) {
  const auto runner = runner_for(scaling({1, 2}));
  const Buffer x = input({1, 2}, {1, 2});
  witness.may_run = false;
  const auto [job, status] = runner->execute_async({x.get()}, runner->get_outputs());
  EXPECT_EQ(status, 0);
  EXPECT_NE(runner->wait(job, 0), 0);
  EXPECT_NE(runner->wait(job, 5), 0);
  witness.let_run();
  EXPECT_EQ(runner->wait(job), 0);
  EXPECT_EQ(runner->wait(job, 0), 0);
  EXPECT_EQ(values_of<float>(*runner->get_outputs()[0]), (Floats{2, 4}));
  EXPECT_REFUSED(runner->wait(job + 1), invalid_argument, "no job 1");
}

TEST_P(Runners, AFailedJobReportsItsErrorAndTheNextOneRuns) {
  const auto runner = runner_for(scaling({1}));
  const Buffer bad = input({1}, {NAN});
  const Buffer good = input({1}, {3});
  const auto failed = runner->execute_async({bad.get()}, runner->get_outputs()).first;
  const auto next = runner->execute_async({good.get()}, runner->get_outputs()).first;
  EXPECT_EQ(runner->wait(next), 0);
  for (int i = 0; i < 2; ++i)
    EXPECT_REFUSED(runner->wait(failed), device, "'scale'", "it met a NaN");
  EXPECT_EQ(values_of<float>(*runner->get_outputs()[0]), Floats{6});

  runner->execute_async({bad.get()}, runner->get_outputs());
  EXPECT_REFUSED(runner->wait(-1), device, "NaN");
  EXPECT_EQ(runner->wait(-1), 0);
  EXPECT_REFUSED(runner->run({bad.get()}, runner->get_outputs()), device, "NaN");
}

TEST_P(Runners, AFailureReachesWhoeverReadsItsOutput) {
  const auto first = runner_for(scaling({1}));
  const auto second = runner_for(scaling({1}));
  first->execute_async({input({1}, {NAN}).get()}, first->get_outputs());
  second->execute_async(first->get_outputs(), second->get_outputs());
  EXPECT_REFUSED(values_of<float>(*second->get_outputs()[0]), device, "NaN");
}

TEST_P(Runners, AnOutcomeThatWasDroppedIsNotCalledASuccess) {
  const auto runner = runner_for(scaling({1}));
  const Buffer bad = input({1}, {NAN});
  for (int i = 0; i < 1100; ++i) {
    ASSERT_THROW(runner->wait(runner->execute_async({bad.get()}, runner->get_outputs()).first),
                 Error);
  }
  EXPECT_REFUSED(runner->wait(0), out_of_range, "no longer known");
  EXPECT_REFUSED(runner->wait(1000), device, "NaN");
}

TEST_P(Runners, AJobFollowsQueuedCopiesAndKeepsItsBuffersAlive) {
  const auto runner = runner_for(scaling({2}));
  const Stream stream(device_);
  const Floats values{1, 2};
  Buffer x = output({2});
  x->copy_from_host(0, values.data(), 8, 0, stream);
  runner->execute_async({x.get()}, runner->get_outputs());
  x.reset();
  EXPECT_EQ(values_of<float>(*runner->get_outputs()[0]), (Floats{2, 4}));
}

TEST_P(Runners, AJobTakesItsTurnOnAStreamAndAfterTheLastJob) {
  auto runner = runner_for(scaling({1}));
  const Stream stream(device_);
  const std::array buffers{input({1}, {1}), output({1}), output({1})};
  float result = 0;
  runner->execute_async({buffers[0].get()}, {buffers[1].get()});
  runner->execute_async({buffers[1].get()}, {buffers[2].get()}, stream);
  buffers[2]->copy_to_host(0, &result, 4, 0, stream);
  runner.reset();
  stream.synchronize();
  EXPECT_EQ(result, 4);
}

TEST_P(Runners, BuffersThatDoNotFitAreRefusedAtOnce) {
  const auto runner = runner_for(scaling({2, 2}));
  const Buffer x = input({2, 2}, {1, 2, 3, 4});
  const Buffer y = input({2, 2}, Floats(4, 9));
  const auto run = [&](TensorBuffer* from, TensorBuffer* to) {
    runner->execute_async({from}, {to});
  };
  const Buffer integers = TensorBuffer::create({"ints", {2, 2}, DType::int32}, device_);
  EXPECT_REFUSED(run(integers.get(), y.get()), invalid_argument, "'x' float32 [2, 2]",
                 "'ints' int32");
  EXPECT_REFUSED(run(output({3, 2}).get(), y.get()), invalid_argument, "expected the input",
                 "[3, 2]");
  EXPECT_REFUSED(run(x.get(), output({1, 2}).get()), invalid_argument, "expected the output 'y'");
  EXPECT_REFUSED(run(x.get(), output({3, 2}).get()), invalid_argument, "expected the output 'y'");
  EXPECT_REFUSED(run(x.get(), nullptr), invalid_argument, "null");
  EXPECT_REFUSED(run(y->item(1).get(), y->item(1).get()), invalid_argument, "overlaps");
  EXPECT_REFUSED(runner->run({}, {y.get()}), invalid_argument, "expected 1 inputs", "'x'");
  const Floats constant(4);
  EXPECT_REFUSED(run(x.get(), TensorBuffer::wrap_host(floats("c", {2, 2}), constant.data()).get()),
                 invalid_argument, "read-only");
  EXPECT_EQ(runner->statistics().jobs, 0);
  EXPECT_EQ(values_of<float>(*y), Floats(4, 9));

  runner->run({x->item(1).get()}, {y.get()});
  EXPECT_EQ(values_of<float>(*y), (Floats{6, 8, 9, 9}));
}

TEST_P(Runners, ViewsMayInterleaveButNotShareAnElement) {
  const auto runner = runner_for(scaling({2}));
  const Buffer all = input({6}, {1, 2, 3, 4, 5, 6});
  const auto every_other = [&](std::size_t first) {
    return all->view(floats("view", {2}).with_strides({2}), first * sizeof(float));
  };
  for (const std::size_t first : {0, 2}) {
    EXPECT_REFUSED(runner->run({every_other(0).get()}, {every_other(first).get()}),
                   invalid_argument, "overlaps");
  }
  runner->run({every_other(0).get()}, {every_other(1).get()});
  EXPECT_EQ(values_of<float>(*all), (Floats{1, 2, 3, 6, 5, 6}));
}

TEST_P(Runners, OneSharedItemAmongManyIsFound) {
  constexpr int count = 200;
  const auto runner = runner_for(scaling({count, 1}));
  const Buffer all = input({2 * count, 1}, Floats(std::size_t{2} * count, 1));
  std::vector<Buffer> items;
  std::array<std::vector<TensorBuffer*>, 2> sides;
  for (int i = 0; i < 2 * count; ++i) {
    sides[i % 2].push_back(items.emplace_back(all->item(i * 7 % (2 * count))).get());
  }
  const auto run = [&] {
    runner->run({TensorBuffer::from_items(sides[0]).get()},
                {TensorBuffer::from_items(sides[1]).get()});
  };
  run();
  EXPECT_EQ(std::ranges::count(values_of<float>(*all), 2), count);
  sides[1][50] = sides[0][150];
  EXPECT_REFUSED(run(), invalid_argument, "overlaps");
}

TEST_P(Runners, ARefusedJobLeavesOwnOutputsAsTheyWere) {
  const auto runner = runner_for(scaling({-1}));
  runner->run({input({3}, {1, 2, 3}).get()}, runner->get_outputs());
  TensorBuffer& y = *runner->get_outputs()[0];
  EXPECT_REFUSED(runner->run({y.view(floats("x", {2})).get()}, {&y}), invalid_argument, "overlaps");
  EXPECT_EQ(values_of<float>(y), (Floats{2, 4, 6}));
}

TEST_P(Runners, LabelsThatDifferAreRefusedAndMissingOnesAreTheRunners) {
  const TensorDesc plain("x", {1, 2}, DType::int8);
  const auto runner =
      runner_for({{plain.with_layout("NC").with_attr("fix_point", 1)},
                  {{Op("convert", Fields().set("dtype", "float32")), {"x"}, {"y"}}}});
  const Buffer x = holding<std::int8_t>(plain, {1, 2}, device_);
  for (const TensorDesc& other : {plain.with_layout("NW"), plain.with_attr("fix_point", 2)}) {
    EXPECT_REFUSED(runner->run({x->view(other).get()}, runner->get_outputs()), invalid_argument,
                   "expected");
  }
  runner->run({x.get()}, runner->get_outputs());
  EXPECT_EQ(values_of<float>(*runner->get_outputs()[0]), (Floats{0.5, 1}));
}

TEST_P(Runners, AnOpHearsOfAShapeOnlyWhenItChanges) {
  const auto runner = runner_for(scaling({-1, 1}));
  witness.shape_changes = 0;
  for (const std::int64_t batch : {2, 2, 3, 3, 2}) {
    runner->execute_async({input({batch, 1}, Floats(batch, 1)).get()}, runner->get_outputs());
    EXPECT_EQ(values_of<float>(*runner->get_outputs()[0]), Floats(batch, 2));
  }
  EXPECT_EQ(witness.shape_changes, 3);
}

TEST_P(Runners, OwnBuffersTakeAShapeAndKeepTheirCapacity) {
  const auto runner = runner_for(scaling({-1, 3}));
  EXPECT_REFUSED(runner->get_inputs(), invalid_argument, "'x'", "set_input_shape");
  EXPECT_REFUSED(runner->set_input_shape("z", {1, 3}), invalid_argument, "'z'", "'x'");
  runner->set_input_shape("x", {2, 3});
  TensorBuffer* const x = runner->get_inputs()[0];
  EXPECT_EQ(x->data().second, 24);
  runner->set_input_shape("x", {5, 3});
  const std::uint64_t allocations = device_.statistics().allocations;
  EXPECT_REFUSED(runner->set_input_shape("x", {1, 4}), invalid_argument, "[-1, 3]");
  EXPECT_REFUSED(runner->set_input_shape("x", {-1, 3}), invalid_argument, "dynamic");
  EXPECT_EQ(x->data().second, 60);
  runner->set_input_shape("x", {1, 3});
  EXPECT_EQ(x->data().second, 12);
  EXPECT_EQ(runner->get_outputs()[0]->data().second, 12);
  EXPECT_EQ(device_.statistics().allocations, allocations);
}

TEST_P(Runners, AnOutputsSizeMayDependOnTheData) {
  const auto runner = runner_for(
      {.steps = {{Op("positives")}, {scale(2), {"kept"}, {"y"}}}, .outputs = {"kept", "y"}});
  EXPECT_EQ(*runner->get_input_tensors()[0], floats("values", {-1}));
  const std::vector<TensorBuffer*>& outputs = runner->get_outputs();
  runner->execute_async({input({2}, {9, 9}).get()}, outputs);
  runner->wait(runner->execute_async({input({4}, {1, -2, 3, 4}).get()}, outputs).first);
  EXPECT_EQ(values_of<float>(*outputs[1]), (Floats{2, 6, 8}));

  const Buffer kept = outputs[0]->view(*outputs[0]->get_tensor());
  runner->run({input({1}, {-1}).get()}, outputs);
  EXPECT_EQ(outputs[1]->get_tensor()->get_shape(), Sizes{0});
  EXPECT_EQ(values_of<float>(*kept), (Floats{1, 3, 4}));
  EXPECT_REFUSED(runner->run({kept.get()}, {output({2}).get(), outputs[1]}), invalid_argument,
                 "[3]", "[2]");
}

TEST_P(Runners, AnEmptyTensorRuns) {
  const auto runner = runner_for(scaling({0, 4}));
  runner->wait(runner->execute_async(runner->get_inputs(), runner->get_outputs()).first);
  EXPECT_EQ(*runner->get_outputs()[0]->get_tensor(), floats("y", {0, 4}));
}

TEST_P(Runners, WhatCannotBeUsedInPlaceIsStagedAndExplained) {
  const auto runner = runner_for(scaling({2, 1}));
  const Buffer grid = input({2, 2}, {1, 2, 3, 4});
  const Buffer column = grid->view(floats("column", {2, 1}).with_strides({2, 1}));
  const Buffer elsewhere = TensorBuffer::create(floats("y", {2, 1}), Device::open("sim:1"));
  runner->wait(runner->execute_async({column.get()}, {elsewhere.get()}).first);
  EXPECT_EQ(values_of<float>(*elsewhere), (Floats{2, 6}));

  const RunnerStatistics statistics = runner->statistics();
  EXPECT_EQ(statistics.bytes_staged, 16);
  EXPECT_EQ(statistics.tensors.at(0).name, "x");
  EXPECT_EQ(statistics.tensors[0].bytes_staged, 8);
  EXPECT_TRUE(statistics.tensors[0].remedy.starts_with("Its strides"));
  EXPECT_TRUE(statistics.tensors.at(1).remedy.starts_with("It is not in the memory of"));
}

TEST_P(Runners, ItemsThatLieApartAreGatheredOnlyForAnOpThatAsks) {
  const std::array items{input({1}, {1}), input({1}, {2})};
  const Buffer apart = TensorBuffer::from_items(std::array{items[0].get(), items[1].get()});
  for (const bool asks : {false, true}) {
    const auto runner = runner_for(asks ? Pipeline{.steps = {{Op("positives")}}} : scaling({2}, 1));
    runner->run({apart.get()}, runner->get_outputs());
    EXPECT_EQ(values_of<float>(*runner->get_outputs()[0]), (Floats{1, 2}));
    EXPECT_EQ(runner->statistics().bytes_staged, asks ? 8 : 0);
  }
}

TEST(Runner, ABlockingRunAllocatesNothingOnceWarm) {
  const Device cpu = Device::open("cpu");
  Pipeline pipeline = scaling({2, 8});
  pipeline.steps.push_back({Op("convert", Fields().set("dtype", "int8")), {"y"}, {"z"}});
  const auto runner = Runner::create(pipeline, cpu);
  const std::array buffers{holding(floats("ping", {2, 8}), Floats(16), cpu),
                           holding(floats("pong", {2, 8}), Floats(16), cpu)};
  const std::array<std::vector<TensorBuffer*>, 2> inputs{{{buffers[0].get()}, {buffers[1].get()}}};
  const auto run_both = [&] {
    for (const auto& input : inputs) runner->run(input, runner->get_outputs());
  };
  run_both();
  const std::uint64_t before = cpu.statistics().allocations;
  EXPECT_EQ(allocations_in(run_both), 0);
  EXPECT_EQ(cpu.statistics().allocations, before);
}

TEST(Runner, DoesNotSyncForACallerWhoUsedData) {
  const auto runner = Runner::create(scaling({4}), Device::open("sim"));
  *reinterpret_cast<float*>(runner->get_inputs()[0]->data().first) = 1;
  EXPECT_REFUSED(runner->run(runner->get_inputs(), runner->get_outputs()), hazard, "'x'",
                 "sync_for_write");
  EXPECT_REFUSED(
      runner->wait(runner->execute_async(runner->get_inputs(), runner->get_outputs()).first),
      hazard, "'x'", "sync_for_write");
}

TEST(Runner, CountsSyncsThatRepeat) {
  const auto runner = Runner::create(scaling({4}), Device::open("sim"));
  TensorBuffer& x = *runner->get_inputs()[0];
  TensorBuffer& y = *runner->get_outputs()[0];
  const auto run_twice = [&](bool by_hand_too) {
    for (int i = 0; i < 2; ++i) {
      set_values(x, Floats(4));
      if (by_hand_too) x.sync_for_write();
      runner->run({&x}, {&y});
      if (by_hand_too) y.sync_for_read();
      values_of<float>(y);
    }
    return runner->statistics().tensors;
  };
  for (const auto& tensor : run_twice(false)) EXPECT_EQ(tensor.remedy, "");
  for (const auto& tensor : run_twice(true)) {
    EXPECT_EQ(tensor.redundant_syncs, 2);
    EXPECT_NE(tensor.remedy.find("sync_for_read"), std::string::npos);
  }
}

/// Copies its input whole, and saves a text field.
struct CopyWhole {
  static constexpr const char* name = "copy_whole";
  static constexpr const char* version = "1";

  explicit CopyWhole(const plugin::FieldReader&) {}
  void get_fields(const plugin::FieldWriter& fields) const { fields.add("mode", "whole"); }
  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
    outputs.add(*inputs[0]);
  }
  void enqueue(const plugin::Call& call) const {
    EXPECT_REFUSED(call.input(0).item<char>(1), unsupported, "inside a byte");
    std::copy_n(call.input(0).item<char>(0), call.input(0).size(), call.output(0).item<char>(0));
  }
};

TEST(Runner, AnOpLearnsTheSizeOfItemsThatEndInsideAByte) {
  register_op(plugin::op_creator<CopyWhole>());
  const Op op("copy_whole");
  EXPECT_EQ(op.fields(), Fields().set("mode", "whole"));
  const auto runner =
      Runner::create({{{"x", {2, 3}, DType::uint4}}, {{op, {"x"}, {"y"}}}}, Device::open("cpu"));
  const std::vector bytes{std::byte{0x21}, std::byte{0x43}, std::byte{0x65}};
  set_values(*runner->get_inputs()[0], bytes);
  runner->run(runner->get_inputs(), runner->get_outputs());
  EXPECT_EQ(values_of<std::byte>(*runner->get_outputs()[0]), bytes);
}

/// An implementation for `sim`, which only looks at the addresses that it is given.
struct ScaleOnSim : test_ops::Scale {
  static constexpr const char* name = "addresses";
  static constexpr const char* backend = "sim";
  static inline std::vector<std::uint64_t> seen;

  using Scale::Scale;
  auto attach_to_context(const tbuf_context&) const { return std::make_unique<ScaleOnSim>(1); }
  void enqueue(const plugin::Call& call) const {
    seen = {call.input(0).location(0).address, call.input(0).location(1).address};
  }
};

TEST(Runner, ABackendsOwnOpSeesForeignAddressesAsTheyAre) {
  register_op(plugin::op_creator<ScaleOnSim>());
  const Device sim = Device::open("sim");
  const TensorDesc desc = floats("x", {2, 4});
  const Pipeline pipeline{{desc}, {{Op("addresses", Fields().set("factor", 1)), {"x"}, {"y"}}}};
  EXPECT_REFUSED(Runner::create(pipeline, Device::open("cpu")), unsupported, "'addresses'",
                 "for sim");

  const std::array owners{holding(floats("a", {4}), Floats(4), sim),
                          holding(floats("b", {4}), Floats(4), sim)};
  const std::vector addresses{owners[1]->data_phy().first, owners[0]->data_phy().first};
  auto unowned = TensorBuffer::create_unowned_device_tensor_buffer(&desc, addresses.data(), 2, sim);
  EXPECT_EQ(unowned->data_phy({1, 1}), std::pair(addresses[1] + 4, std::size_t{12}));
  const auto runner = Runner::create(pipeline, sim);
  const std::vector<TensorBuffer*>& outputs = runner->get_outputs();
  const std::uint64_t transfers = sim.statistics().transfers;
  runner->run({unowned.get()}, outputs);
  unowned.reset();
  EXPECT_EQ(ScaleOnSim::seen, addresses);
  EXPECT_EQ(sim.statistics().transfers, transfers);
  EXPECT_EQ(values_of<float>(*owners[0]), Floats(4));
}

}  // namespace
}  // namespace tbuf
