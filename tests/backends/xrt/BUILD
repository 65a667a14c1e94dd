load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_pytest", "tbuf_test")

tbuf_library(
    name = "fixture",
    testonly = True,
    hdrs = ["fixture.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:tbuf",
        "//tests/doubles/xrt:controls",
        "//tests/doubles/xrt:design",
        "//tests/support:refusal",
    ],
)

tbuf_test(
    name = "layer_test",
    srcs = [
        "boards_test.cc",
        "layer_test.cc",
    ],
    plugins = ["//backends/xrt:libtbuf_backend_xrt.so"],
    deps = [
        ":fixture",
        "//backends/xrt:interop",
        "//tests/conformance:conforms",
        "//tests/doubles/xrt:layer",
    ],
)

tbuf_test(
    name = "no_card_test",
    srcs = ["no_card_test.cc"],
    plugins = ["//backends/xrt:libtbuf_backend_xrt.so"],
    tags = ["no_sanitizer"],  # ASan refuses the sizes that noop mode gives to aligned_alloc.
    deps = [":fixture"],
)

tbuf_pytest(
    name = "command_test",
    src = "command_test.py",
    data = [
        "axpy.json",
        "//tests/doubles/xrt:write_xclbin",
        "//tools/tbuf",
    ],
    plugins = [
        "//backends/xrt:libtbuf_backend_xrt.so",
        "//ops/xrt_kernel:libtbuf_op_xrt_kernel.so",
    ],
    tags = ["no_sanitizer"],
)
