load("//tools/bazel:defs.bzl", "tbuf_binary")

tbuf_binary(
    name = "libonnxruntime_gpu.so",
    testonly = True,
    srcs = ["gpu_build.cc"],
    linkshared = True,
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//tests/doubles/cuda:control",
        "@tbuf_onnxruntime//:headers",
    ],
)
