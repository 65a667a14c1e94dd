load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_library")

package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

tbuf_binary(
    name = "libcuda.so.1",
    srcs = [
        "control.h",
        "copies.cc",
        "devices.cc",
        "external.cc",
        "kernels.cc",
        "memory.cc",
        "pointers.cc",
        "state.cc",
        "state.h",
        "streams.cc",
    ],
    linkopts = [
        "-Wl,-soname,libcuda.so.1",
        "-Wl,-z,nodelete",
    ],
    linkshared = True,
    deps = [
        "//backends/cuda:frame_kernels_on_host",
        "//backends/cuda:kernel",
        "//backends/cuda:kernels_on_host",
        "//core/abi",
        "//examples/classify:classify_kernel_on_host",
        "@local_cuda//:headers",
    ],
)

# For tests that steer the double, or call the driver as an application would.
tbuf_library(
    name = "control",
    srcs = [":libcuda.so.1"],
    hdrs = ["control.h"],
    deps = ["@local_cuda//:headers"],
)
