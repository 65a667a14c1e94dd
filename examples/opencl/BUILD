load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_plugin")

tbuf_library(
    name = "opencl",
    hdrs = ["opencl.h"],
    visibility = ["//tests/conformance:__pkg__"],
    deps = [
        "//core/abi",
        "@tbuf_opencl//:loader",
    ],
)

tbuf_plugin(
    name = "libtbuf_backend_opencl.so",
    srcs = ["backend.cc"],
    visibility = ["//tests/conformance:__pkg__"],
    deps = [":opencl"],
)

tbuf_plugin(
    name = "libtbuf_op_square.so",
    srcs = ["square.cc"],
    visibility = ["//tests/conformance:__pkg__"],
    deps = [":opencl"],
)
