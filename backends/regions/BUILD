load("//tools/bazel:defs.bzl", "tbuf_library")

# Walks a region in few steps, for the backends whose drivers take only plain ranges.
tbuf_library(
    name = "regions",
    hdrs = ["rows.h"],
    visibility = [
        "//backends:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//core/abi"],
)
