load("//tools/bazel:defs.bzl", "tbuf_test")

tbuf_test(
    name = "model_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        "//:tbuf",
        "//backends/sim:processor",
    ],
)
