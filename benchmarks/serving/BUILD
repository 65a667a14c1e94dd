load("//tools/bazel:defs.bzl", "tbuf_pytest")

tbuf_pytest(
    name = "serving_test",
    src = "serving_test.py",
    data = [
        "serving_report.py",
        "//examples/decode:decoder_model.py",
        "//ops/onnxruntime:libtbuf_op_onnxruntime.so",
        "//python:site",
    ],
    env = {"PYTHONPATH": "python/site:examples/decode"},
    python = "TBUF_TEST_ONNX_PYTHON",
    tags = ["no_sanitizer"],
)
