load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_library")

tbuf_library(
    name = "commands",
    srcs = glob(
        ["*.cc"],
        exclude = ["main.cc"],
    ),
    hdrs = glob(["*.h"]),
    deps = [
        "//:tbuf",
        "//core/base:text",
        "//core/io:files",
        "//tools/tbuf/conformance",
        "//tools/tbuf/picture",
    ],
)

tbuf_binary(
    name = "tbuf",
    srcs = ["main.cc"],
    # Flags need no speed, and CLI11 is slow to optimise.
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    # Where an installed tree has libtbuf.so.
    linkopts = ["-Wl,-rpath,$$ORIGIN/../lib"],
    visibility = ["//visibility:public"],
    deps = [":commands"],
)
