load("//tools/bazel:defs.bzl", "tbuf_library")

# The list of the backends that are part of libtbuf.so.
tbuf_library(
    name = "built_in",
    srcs = ["built_in.cc"],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//backends/cpu",
        "//backends/sim",
        "//core/plugin",
    ],
    alwayslink = True,
)
