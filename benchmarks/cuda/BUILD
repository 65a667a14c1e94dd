load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_library")

tbuf_library(
    name = "kernel_rows",
    hdrs = ["kernel_rows.h"],
    deps = ["//:tbuf"],
)

# tools/gpu_check.sh runs it, as it needs a GPU.
tbuf_binary(
    name = "benchmark",
    srcs = ["benchmark.cc"],
    deps = [
        ":kernel_rows",
        "//:tbuf",
        "//backends/cuda:interop",
        "@local_cuda//:runtime",
    ],
)

# tools/count_cuda_instructions.sh builds and runs it.
tbuf_binary(
    name = "record_launches",
    testonly = True,
    srcs = ["record_launches.cc"],
    tags = ["manual"],
    deps = [
        ":kernel_rows",
        "//:tbuf",
        "//tests/doubles/cuda:control",
    ],
)
