load("//core:layers.bzl", "core_layer")
load("//tools/bazel:defs.bzl", "tbuf_library")

TEXT = [
    "text.cc",
    "text.h",
]

# The command words its messages as the library does.
tbuf_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
    visibility = [
        "//core/io:__pkg__",
        "//tests:__subpackages__",
        "//tools/tbuf:__pkg__",
        "//tools/tbuf/picture:__pkg__",
    ],
    deps = ["//core/abi"],
)

core_layer(
    name = "base",
    below = [],
    exclude = TEXT,
    linkopts = ["-pthread"],
    deps = [":text"],
)
