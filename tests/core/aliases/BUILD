load("//tools/bazel:defs.bzl", "tbuf_test")

tbuf_test(
    name = "aliases_test",
    srcs = ["aliases_test.cc"],
    deps = [
        "//:tbuf",
        "//tests/conformance:planted",
    ],
)
