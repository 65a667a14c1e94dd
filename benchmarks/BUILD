load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_library", "tbuf_pytest")

exports_files(["report.py"])

tbuf_library(
    name = "race",
    srcs = ["race.cc"],
    hdrs = ["race.h"],
    linkopts = ["-lbenchmark"],
    visibility = ["//benchmarks:__subpackages__"],
)

tbuf_binary(
    name = "benchmarks",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["race.*"],
    ),
    deps = [
        ":race",
        "//:tbuf",
        "//ops/onnxruntime:library",
        "@tbuf_peers//:peers",
    ],
)

tbuf_pytest(
    name = "benchmarks_test",
    src = "benchmarks_test.py",
    data = [
        "report.py",
        ":benchmarks",
        "//:docs/performance.md",
    ],
    tags = ["no_sanitizer"],
)
