load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_plugin")

tbuf_library(
    name = "driver",
    deps = [
        "//core/abi",
        "//include:interop_vart_driver",
        "//include:interop_vart_registers",
        "@tbuf_vart//:vart",
    ],
)

tbuf_library(
    name = "interop",
    visibility = ["//visibility:public"],
    deps = [
        ":driver",
        "//:tbuf",
        "//include:interop_vart",
    ],
)

tbuf_plugin(
    name = "libtbuf_op_vart.so",
    srcs = ["op.cc"],
    linkopts = [
        "-ldl",
        "-lprotobuf",
    ],
    visibility = ["//visibility:public"],
    deps = [":driver"],
)
