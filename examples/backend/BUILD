load("//tools/bazel:defs.bzl", "tbuf_plugin")

# //tests/conformance:conformance_test loads it through TBUF_PLUGIN_PATH and checks it.
tbuf_plugin(
    name = "libtbuf_backend_toy.so",
    srcs = ["toy.cc"],
    visibility = ["//visibility:public"],
    deps = ["//core/abi"],
)
