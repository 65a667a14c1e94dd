load("//tools/bazel:defs.bzl", "tbuf_plugin")

tbuf_plugin(
    name = "libtbuf_op_xrt_kernel.so",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//visibility:public"],
    deps = ["//backends/xrt:support"],
)
