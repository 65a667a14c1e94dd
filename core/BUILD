load("//tools/bazel:defs.bzl", "tbuf_headers")

exports_files(["tbuf.h"])

tbuf_headers(
    name = "umbrella",
    hdrs = ["tbuf.h"],
    visibility = ["//:__pkg__"],
)
