load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_pytest")

tbuf_binary(
    name = "copies",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        "//:tbuf",
        "//benchmarks:race",
        "//core/convert:arithmetic",
        "@tbuf_copy_peers//:peers",
    ],
)

tbuf_pytest(
    name = "copies_test",
    src = "copies_test.py",
    data = glob(["results/*.json"]) + [
        "copies_report.py",
        ":copies",
        "//:docs/performance.md",
        "//benchmarks:report.py",
    ],
    env = {"PYTHONPATH": "benchmarks"},
    tags = ["no_sanitizer"],
)
