load("@tbuf_dlpack//:defs.bzl", "DLPACK_FOUND")
load("//core:layers.bzl", "core_layer")
load("//tools/bazel:defs.bzl", "tbuf_library")

FILES = [
    "atomic_file",
    "file",
    "permissions",
]

# The command reads and replaces pictures as the library does tensors.
tbuf_library(
    name = "files",
    srcs = [name + ".cc" for name in FILES],
    hdrs = [name + ".h" for name in FILES],
    visibility = ["//tools/tbuf:__subpackages__"],
    deps = ["//core/base:text"],
)

core_layer(
    name = "io",
    below = ["buffer"],
    exclude = [name + suffix for name in FILES for suffix in [
        ".cc",
        ".h",
    ]] + ["dlpack_missing.cc" if DLPACK_FOUND else "dlpack.cc"],
    linkopts = ["-ldl"],
    deps = [
        ":files",
        "@tbuf_dlpack//:dlpack",
    ],
)
