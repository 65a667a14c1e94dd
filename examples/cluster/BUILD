load("//tools/bazel:defs.bzl", "tbuf_pytest")

tbuf_pytest(
    name = "cluster_test",
    src = "cluster_test.py",
    data = [
        "classify_folder.py",
        "loopback_only/sitecustomize.py",
        # The package has its own copy of the plugin. This makes the test drop out with it.
        "//ops/onnxruntime:libtbuf_op_onnxruntime.so",
        "//python:site",
    ],
    env = {"PYTHONPATH": "python/site:examples/cluster/loopback_only"},
    python = "TBUF_TEST_ONNX_PYTHON",
    tags = ["no_sanitizer"],
)
