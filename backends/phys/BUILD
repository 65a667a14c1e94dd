load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_plugin")

tbuf_library(
    name = "sources",
    srcs = glob(
        ["*.cc"],
        exclude = ["phys_device.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//backends/posix",
        "//backends/posix:fork_safe_mutex",
        "//backends/posix:inode_table",
        "//backends/regions",
        "//core/abi",
    ],
)

tbuf_plugin(
    name = "libtbuf_backend_phys.so",
    srcs = ["phys_device.cc"],
    visibility = ["//visibility:public"],
    deps = [":sources"],
)
