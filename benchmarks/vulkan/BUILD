load("//tests/doubles/vulkan:defs.bzl", "on_lavapipe", "rerun")
load("//tools/bazel:defs.bzl", "tbuf_binary")

package(default_testonly = True)

tbuf_binary(
    name = "benchmark",
    srcs = ["benchmark.cc"],
    visibility = ["//:__subpackages__"],
    deps = ["//tests/backends/vulkan:application"],
)

# One round, which shows that every contender moves the right bytes.
on_lavapipe(
    rerun,
    name = "benchmark_test",
    args = [
        "vulkan:0",
        "1",
    ],
    program = ":benchmark",
)
