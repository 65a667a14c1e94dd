load("//tools/bazel:defs.bzl", "tbuf_library")

# Only programs link these libraries. libtbuf.so reads no pictures.
tbuf_library(
    name = "picture",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = [
        "-lexif",
        "-ljpeg",
        "-lpng",
    ],
    visibility = [
        "//examples:__subpackages__",
        "//tools/tbuf:__pkg__",
    ],
    deps = [
        "//:tbuf",
        "//core/base:text",
        "//core/io:files",
    ],
)
