load("//tools/bazel:defs.bzl", "tbuf_test")

tbuf_test(
    name = "parts_test",
    size = "small",
    srcs = ["parts_test.cc"],
    deps = ["//backends/phys:sources"],
)
