load("//tools/bazel:defs.bzl", "tbuf_test")

tbuf_test(
    name = "file_faults_test",
    srcs = ["file_faults_test.cc"],
    deps = ["//tests/everyday:fixture"],
)
