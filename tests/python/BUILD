load("//tests/doubles/cuda:defs.bzl", "on_cuda_double")
load("//tools/bazel:defs.bzl", "tbuf_pytest")

# torch_test.py needs PyTorch, so tools/test_packages.sh runs it, on the wheel.

DATA = [
    "support.py",
    "//python:site",
]

ENV = {"PYTHONPATH": "python/site:tests/python"}

# The interpreter has no sanitizer's runtime.
TAGS = ["no_sanitizer"]

[
    tbuf_pytest(
        name = name,
        src = name + ".py",
        data = DATA,
        env = ENV,
        tags = TAGS,
    )
    for name in [
        "callable_test",
        "exchange_test",
        "numpy_test",
        "processes_test",
        "runner_test",
        "tensor_test",
        "views_test",
    ]
]

on_cuda_double(
    tbuf_pytest,
    name = "cuda_test",
    src = "cuda_test.py",
    data = DATA,
    env = ENV,
    tags = TAGS,
)

tbuf_pytest(
    name = "onnx_test",
    src = "onnx_test.py",
    # The package has its own copy of the plugin. This makes the test drop out with it.
    data = DATA + ["//ops/onnxruntime:libtbuf_op_onnxruntime.so"],
    env = ENV,
    python = "TBUF_TEST_ONNX_PYTHON",
    tags = TAGS,
)

tbuf_pytest(
    name = "frame_test",
    src = "frame_test.py",
    data = DATA,
    env = ENV,
    python = "TBUF_TEST_ONNX_PYTHON",  # It has Pillow.
    tags = TAGS,
)
