load("@local_cuda//:defs.bzl", "CUDA_FOUND")
load("@tbuf_vulkan//:defs.bzl", "VULKAN_FOUND")
load("//backends/cuda:defs.bzl", "cuda_kernels")
load("//backends/vulkan:defs.bzl", "spirv_library")
load("//tests/doubles/cuda:defs.bzl", "on_cuda_double")
load("//tests/doubles/vulkan:defs.bzl", "on_lavapipe")
load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_library", "tbuf_plugin", "tbuf_pytest")

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "model",
    srcs = [
        "pipeline.json",
        "weights.safetensors",
    ],
)

tbuf_library(
    name = "cuda_arguments",
    hdrs = ["cuda_kernel.h"],
    deps = ["//backends/cuda:kernel"],
)

cuda_kernels(
    name = "classify_kernel",
    src = "cuda_kernel.cc",
    deps = [":cuda_arguments"],
)

tbuf_library(
    name = "cuda_op",
    hdrs = ["cuda_op.h"],
    defines = ["CLASSIFY_WITH_CUDA"],
    deps = [
        ":classify_kernel",
        ":cuda_arguments",
        "//backends/cuda:driver",
    ],
)

spirv_library(
    name = "classify_spirv",
    src = "classify.comp",
)

tbuf_library(
    name = "vulkan_op",
    hdrs = ["vulkan_op.h"],
    defines = ["CLASSIFY_WITH_VULKAN"],
    deps = [
        ":classify_spirv",
        "//backends/vulkan:api",
    ],
)

tbuf_plugin(
    name = "libtbuf_op_classifier.so",
    srcs = [
        "host_op.h",
        "model.h",
        "plugin.cc",
    ],
    copts = ["-O3"],
    deps = ["//core/abi"] + ([":cuda_op"] if CUDA_FOUND else []) +
           ([":vulkan_op"] if VULKAN_FOUND else []),
)

tbuf_binary(
    name = "classify",
    srcs = [
        "classify.cc",
        "dataset.h",
    ],
    data = [
        ":libtbuf_op_classifier.so",
        ":model",
    ],
    linkopts = ["-lz"],
    deps = ["//:tbuf"],
)

tbuf_pytest(
    name = "classify_test",
    src = "classify_test.py",
    data = [
        "reference.py",
        ":classify",
    ],
    plugins = [
        "//backends/phys:libtbuf_backend_phys.so",
        "//examples/classify:libtbuf_op_classifier.so",
    ],
)

on_cuda_double(
    tbuf_pytest,
    name = "classify_cuda_test",
    src = "classify_test.py",
    data = [
        "reference.py",
        ":classify",
    ],
    env = {
        "TBUF_TEST_DEVICES": "cuda:1",
        "PYTEST_ADDOPTS": "-k nothing_staged",
    },
    plugins = ["//examples/classify:libtbuf_op_classifier.so"],
)

on_lavapipe(
    tbuf_pytest,
    name = "classify_vulkan_test",
    src = "classify_test.py",
    data = [
        "reference.py",
        ":classify",
    ],
    env = {"PYTEST_ADDOPTS": "-k nothing_staged"},
    plugins = ["//examples/classify:libtbuf_op_classifier.so"],
)
