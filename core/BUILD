load("//tools/bazel:defs.bzl", "tbuf_headers")

tbuf_headers(
    name = "umbrella",
    hdrs = ["tbuf.h"],
    visibility = ["//:__pkg__"],
)
