load("//tools/bazel:defs.bzl", "tbuf_test")

tbuf_test(
    name = "types_test",
    srcs = ["types_test.cc"],
    deps = [
        "//:tbuf",
        "//tests/support:refusal",
    ],
)
