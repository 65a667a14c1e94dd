load("//tools/bazel:defs.bzl", "tbuf_library")

tbuf_library(
    name = "shared_file",
    srcs = ["shared_file.cc"],
    hdrs = ["shared_file.h"],
    visibility = ["//backends:__subpackages__"],
    deps = [
        "//backends/posix",
        "//core/abi",
    ],
)

tbuf_library(
    name = "cpu",
    srcs = ["cpu.cc"],
    hdrs = ["cpu.h"],
    visibility = ["//backends:__pkg__"],
    deps = [
        ":shared_file",
        "//backends/posix",
        "//core/abi",
    ],
)
