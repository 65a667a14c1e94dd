load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_test")

tbuf_library(
    name = "reference",
    testonly = True,
    srcs = ["reference.cc"],
    hdrs = ["reference.h"],
    deps = ["//core/types"],
)

tbuf_test(
    name = "property_test",
    srcs = ["property_test.cc"],
    deps = [
        ":reference",
        "//core/convert",
    ],
)
