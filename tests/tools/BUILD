load("//tools/bazel:defs.bzl", "tbuf_plugin", "tbuf_pytest")

tbuf_plugin(
    name = "libtbuf_backend_planted.so",
    testonly = True,
    srcs = ["planted_plugin.cc"],
    deps = ["//tests/conformance:planted"],
)

# The Python with ONNX and Pillow.
NEEDS_ONNX_PYTHON = [
    "picture_test.py",
    "tensor_proto_test.py",
]

[
    tbuf_pytest(
        name = src[:-len(".py")],
        src = src,
        data = [
            "conftest.py",
            "//tools/tbuf",
        ],
        env = {"TBUF_COMMAND": "tools/tbuf/tbuf"},
        plugins = [
            "//examples/backend:libtbuf_backend_toy.so",
            "//tests/tools:libtbuf_backend_planted.so",
        ],
        python = "TBUF_TEST_ONNX_PYTHON" if src in NEEDS_ONNX_PYTHON else "TBUF_TEST_PYTHON",
        # Its files are too large to be quick in unoptimised code.
        tags = ["no_sanitizer"] if src == "streaming_test.py" else [],
    )
    for src in glob(["*_test.py"])
]
