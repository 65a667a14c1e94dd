load("//tools/bazel:defs.bzl", "tbuf_library")

tbuf_library(
    name = "cpu",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//backends:__pkg__"],
    deps = [
        "//backends/posix",
        "//core/abi",
    ],
)
