load("//tools/bazel:defs.bzl", "plugin_path", "tbuf_binary", "tbuf_pytest")

ENGINE = ["//ops/onnxruntime:libtbuf_op_onnxruntime.so"]

tbuf_binary(
    name = "resnet",
    srcs = ["resnet.cc"],
    data = ENGINE,
    env = {"TBUF_PLUGIN_PATH": plugin_path(ENGINE)},
    deps = [
        "//:tbuf",
        "//tools/tbuf/picture",
    ],
)

tbuf_binary(
    name = "benchmark",
    srcs = ["benchmark.cc"],
    data = ENGINE,
    env = {"TBUF_PLUGIN_PATH": plugin_path(ENGINE)},
    deps = [
        "//:tbuf",
        "//ops/onnxruntime:library",
    ],
)

tbuf_pytest(
    name = "resnet_test",
    src = "resnet_test.py",
    data = [
        ":benchmark",
        ":resnet",
    ],
    plugins = ENGINE,
    python = "TBUF_TEST_ONNX_PYTHON",
    tags = ["no_sanitizer"],
)
