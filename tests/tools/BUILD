load("//tools/bazel:defs.bzl", "tbuf_plugin", "tbuf_pytest")

tbuf_plugin(
    name = "libtbuf_backend_planted.so",
    testonly = True,
    srcs = ["planted_plugin.cc"],
    deps = ["//tests/conformance:planted"],
)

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
        # Only the first of these has Pillow.
        python = "TBUF_TEST_ONNX_PYTHON" if src == "picture_test.py" else "TBUF_TEST_PYTHON",
    )
    for src in glob(["*_test.py"])
]
