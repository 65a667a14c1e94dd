load("//tools/bazel:defs.bzl", "tbuf_pytest")

exports_files(["decoder_model.py"])

tbuf_pytest(
    name = "decode_test",
    src = "decode_test.py",
    data = [
        "decode.py",
        "decoder_model.py",
        "//ops/onnxruntime:libtbuf_op_onnxruntime.so",
        "//python:site",
    ],
    env = {"PYTHONPATH": "python/site:examples/decode"},
    python = "TBUF_TEST_ONNX_PYTHON",
    tags = ["no_sanitizer"],
)
