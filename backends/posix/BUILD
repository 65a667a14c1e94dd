load("//tools/bazel:defs.bzl", "tbuf_library")

# Owners of file descriptors and mappings, for the backends that share memory through them.
tbuf_library(
    name = "posix",
    srcs = ["descriptor.cc"],
    hdrs = ["descriptor.h"],
    visibility = [
        "//backends:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//core/abi"],
)

tbuf_library(
    name = "fork_safe_mutex",
    srcs = ["fork_safe_mutex.cc"],
    hdrs = ["fork_safe_mutex.h"],
    linkopts = ["-pthread"],
    visibility = ["//backends:__subpackages__"],
)

tbuf_library(
    name = "inode_table",
    hdrs = ["inode_table.h"],
    visibility = [
        "//backends:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":fork_safe_mutex",
        "//core/abi",
    ],
)
