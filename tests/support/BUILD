load("//tools/bazel:defs.bzl", "tbuf_library")

tbuf_library(
    name = "refusal",
    testonly = True,
    hdrs = ["refusal.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//core/abi"],
)
