load("//tools/bazel:defs.bzl", "tbuf_library")

tbuf_library(
    name = "phys",
    testonly = True,
    srcs = ["drivers.cc"],
    hdrs = ["drivers.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//backends/posix"],
    alwayslink = True,
)
