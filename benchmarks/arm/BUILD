load("//tools/bazel:defs.bzl", "tbuf_pytest")

# count.sh compiles the C++ files itself: one is for the host, and one for another Debian's peers.
tbuf_pytest(
    name = "arm_report_test",
    src = "arm_report_test.py",
    data = [
        "arm_report.py",
        "//benchmarks:report.py",
    ],
    env = {"PYTHONPATH": "benchmarks:benchmarks/arm"},
    tags = ["no_sanitizer"],
)
