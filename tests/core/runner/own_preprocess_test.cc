// A program's own op named `preprocess` wins over the built-in one. Ops are never unregistered, so
// each test has a process to itself.
#include "tests/core/runner/own_preprocess.h"

#include <gtest/gtest.h>
#include <tbuf/tbuf.h>

#include <cstdlib>

namespace tbuf {
namespace {

[[noreturn]] void exit_with_the_ops_result() {
  const auto runner =
      Runner::create({.steps = {{Op("preprocess"), {}, {"y"}}}}, Device::open("cpu"));
  runner->run({}, runner->get_outputs());
  std::_Exit(runner->get_outputs()[0]->read<std::int32_t>()[0]);
}

TEST(OwnPreprocessDeathTest, OneInAPluginOfAnyNameWins) {
  EXPECT_EXIT(exit_with_the_ops_result(), testing::ExitedWithCode(42), "");
}

TEST(OwnPreprocessDeathTest, OneCanBeRegisteredAfterTheBuiltInOneWasUsed) {
  const auto program = [] {
    unsetenv("TBUF_PLUGIN_PATH");
    const Op built_in("preprocess",
                      Fields().set("pixel_format", "gray").set("width", 1).set("height", 1));
    if (built_in.describe_outputs({{"y", {2, 2}, DType::uint8}})[0].get_layout() != "NCHW") return;
    register_op(plugin::op_creator<test_ops::OwnPreprocess>());
    exit_with_the_ops_result();
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(42), "");
}

}  // namespace
}  // namespace tbuf
