load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_plugin", "tbuf_pytest")

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "model",
    srcs = [
        "pipeline.json",
        "weights.safetensors",
    ],
)

tbuf_plugin(
    name = "libtbuf_op_classifier.so",
    srcs = [
        "host_op.h",
        "model.h",
        "plugin.cc",
    ],
    copts = ["-O3"],
    deps = ["//core/abi"],
)

tbuf_binary(
    name = "classify",
    srcs = [
        "classify.cc",
        "dataset.h",
    ],
    data = [
        ":libtbuf_op_classifier.so",
        ":model",
    ],
    linkopts = ["-lz"],
    deps = ["//:tbuf"],
)

tbuf_pytest(
    name = "classify_test",
    src = "classify_test.py",
    data = [
        "reference.py",
        ":classify",
    ],
    plugins = ["//examples/classify:libtbuf_op_classifier.so"],
)
