load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_pytest")

tbuf_binary(
    name = "benchmarks",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        "//:tbuf",
        "//core/convert:arithmetic",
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
