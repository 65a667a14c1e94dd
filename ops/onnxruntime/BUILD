load("//tools/bazel:defs.bzl", "tbuf_library")

tbuf_library(
    name = "library",
    srcs = ["library.cc"],
    hdrs = ["library.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//core/abi",
        "@tbuf_onnxruntime//:headers",
    ],
)
