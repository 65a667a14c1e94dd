load("//tools/bazel:defs.bzl", "tbuf_test")

tbuf_test(
    name = "xrt_kernel_test",
    srcs = ["xrt_kernel_test.cc"],
    plugins = [
        "//backends/xrt:libtbuf_backend_xrt.so",
        "//ops/xrt_kernel:libtbuf_op_xrt_kernel.so",
    ],
    tags = ["threads"],
    deps = [
        "//backends/xrt:interop",
        "//tests/backends/xrt:fixture",
        "//tests/doubles/xrt:layer",
    ],
)
