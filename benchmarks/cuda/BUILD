load("//tools/bazel:defs.bzl", "tbuf_binary")

# tools/gpu_check.sh runs it, as it needs a GPU.
tbuf_binary(
    name = "benchmark",
    srcs = ["benchmark.cc"],
    deps = [
        "//:tbuf",
        "//backends/cuda:interop",
        "@local_cuda//:runtime",
    ],
)
