load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_plugin")

tbuf_plugin(
    name = "libtbuf_op_onnxruntime.so",
    srcs = [
        "cuda.cc",
        "cuda.h",
        "model.cc",
        "model.h",
        "model_caller.cc",
        "model_caller.h",
        "op.cc",
        "session.cc",
        "session.h",
        "settings.cc",
        "settings.h",
    ],
    visibility = ["//visibility:public"],
    deps = [":library"],
)

tbuf_library(
    name = "library",
    srcs = ["library.cc"],
    hdrs = ["library.h"],
    visibility = [
        "//benchmarks:__pkg__",
        "//examples/resnet:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//core/abi",
        "@tbuf_onnxruntime//:headers",
    ],
)
