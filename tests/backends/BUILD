load("//tests/doubles/cuda:defs.bzl", "on_cuda_double")
load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_test")

tbuf_library(
    name = "forks",
    testonly = True,
    hdrs = ["forks.h"],
    visibility = ["//tests:__subpackages__"],
)

on_cuda_double(
    tbuf_test,
    name = "pairs_test",
    srcs = [
        "identity_test.cc",
        "pairs_test.cc",
        "pitched_test.cc",
        "places.h",
    ],
    plugins = [
        "//backends/phys:libtbuf_backend_phys.so",
        "//tests/doubles/xrt:libtbuf_backend_xrt.so",
    ],
    deps = [
        "//:tbuf",
        "//tests/doubles/phys",
    ],
)
