load("//tests/doubles/cuda:defs.bzl", "on_cuda_double")
load("//tests/doubles/vulkan:defs.bzl", "on_lavapipe")
load("//tools/bazel:defs.bzl", "plugin_path", "tbuf_binary", "tbuf_pytest")

ENGINE = ["//ops/onnxruntime:libtbuf_op_onnxruntime.so"]

tbuf_binary(
    name = "cameras",
    srcs = [
        "camera.cc",
        "camera.h",
        "completions.h",
        "main.cc",
        "watcher.cc",
        "watcher.h",
    ],
    data = ENGINE,
    env = {"TBUF_PLUGIN_PATH": plugin_path(ENGINE)},
    deps = [
        "//:gstreamer_interop",
        "@tbuf_gstreamer//:app",
    ],
)

tbuf_pytest(
    name = "cameras_test",
    src = "cameras_test.py",
    data = [":cameras"],
    plugins = ENGINE,
    python = "TBUF_TEST_ONNX_PYTHON",
    tags = ["no_sanitizer"],
)

on_cuda_double(
    tbuf_pytest,
    name = "cameras_cuda_test",
    src = "cameras_test.py",
    data = [":cameras"],
    env = {
        "PYTEST_ADDOPTS": "-k agrees",
        "TBUF_TEST_DEVICES": "cuda:1",
    },
    plugins = ENGINE,
    python = "TBUF_TEST_ONNX_PYTHON",
    tags = ["no_sanitizer"],
)

on_lavapipe(
    tbuf_pytest,
    name = "cameras_vulkan_test",
    src = "cameras_test.py",
    data = [":cameras"],
    env = {"PYTEST_ADDOPTS": "-k agrees"},
    plugins = ENGINE,
    python = "TBUF_TEST_ONNX_PYTHON",
)
