load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_plugin")

tbuf_library(
    name = "driver",
    hdrs = ["interop/vart_driver.hpp"],
    include_prefix = "tbuf",
    strip_include_prefix = "/ops/vart",
    deps = [
        "//core/abi",
        "@tbuf_vart//:vart",
    ],
)

tbuf_library(
    name = "interop",
    hdrs = ["interop/vart.hpp"],
    include_prefix = "tbuf",
    strip_include_prefix = "/ops/vart",
    visibility = ["//visibility:public"],
    deps = [
        ":driver",
        "//:tbuf",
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

exports_files(glob(["interop/*.hpp"]))
