load("//tools/bazel:defs.bzl", "tbuf_test")

tbuf_test(
    name = "frame_test",
    srcs = ["preprocess_test.cc"],
    deps = [
        "//:tbuf",
        "//tests/support:refusal",
        "//tests/support:values",
    ],
)
