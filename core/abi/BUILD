load("//tools/bazel:defs.bzl", "tbuf_headers")

# All that a backend or an op needs. Header-only, so plugins do not link libtbuf.so.
tbuf_headers(
    name = "abi",
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
)
