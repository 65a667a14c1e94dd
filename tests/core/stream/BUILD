load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_test")

tbuf_library(
    name = "threaded_backend",
    testonly = True,
    srcs = ["threaded_backend.cc"],
    hdrs = ["threaded_backend.h"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = ["//:tbuf"],
)

tbuf_test(
    name = "stream_test",
    srcs = glob(["*_test.cc"]) + ["fixture.h"],
    tags = ["threads"],
    deps = [
        ":threaded_backend",
        "//tests/core/runner:test_ops",
    ],
)
