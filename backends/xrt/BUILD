load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_plugin")

# What the backend shares with ops/xrt_kernel.
tbuf_library(
    name = "support",
    srcs = [
        "program.cc",
        "runtime.cc",
        "xclbin.cc",
    ],
    hdrs = [
        "program.h",
        "runtime.h",
        "xclbin.h",
    ],
    visibility = ["//ops/xrt_kernel:__pkg__"],
    deps = [
        "//core/abi",
        "@tbuf_xrt//:xrt",
    ],
)

tbuf_library(
    name = "backend",
    srcs = [
        "backend.cc",
        "card.cc",
        "card.h",
        "discovery.cc",
        "discovery.h",
        "object.cc",
        "object.h",
        "sharing.cc",
        "sharing.h",
    ],
    visibility = ["//tests/doubles/xrt:__pkg__"],
    deps = [
        ":support",
        "//backends/posix",
        "//backends/posix:fork_safe_mutex",
        "//backends/posix:inode_table",
        "//backends/regions",
    ],
    alwayslink = True,
)

tbuf_plugin(
    name = "libtbuf_backend_xrt.so",
    visibility = ["//visibility:public"],
    deps = [":backend"],
)

tbuf_library(
    name = "interop",
    visibility = ["//visibility:public"],
    deps = [
        "//:tbuf",
        "//include:interop_xrt",
        "@tbuf_xrt//:xrt",
    ],
)
