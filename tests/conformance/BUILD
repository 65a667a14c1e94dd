load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_test")

# What `tbuf check` runs.
tbuf_library(
    name = "conformance",
    srcs = [
        "check.cc",
        "check.h",
        "conformance.cc",
    ] + glob(["*_checks.cc"]),
    hdrs = ["conformance.h"],
    visibility = ["//visibility:public"],
    deps = ["//:tbuf"],
)

# The same as a GoogleTest assertion.
tbuf_library(
    name = "conforms",
    testonly = True,
    hdrs = ["conforms.h"],
    visibility = ["//visibility:public"],
    deps = [":conformance"],
)

tbuf_test(
    name = "conformance_test",
    srcs = [
        "conformance_test.cc",
        "planted_backend.cc",
        "planted_backend.h",
    ],
    plugins = ["//examples/backend:libtbuf_backend_toy.so"],
    deps = [
        ":conforms",
        "//:tbuf",
    ],
)
