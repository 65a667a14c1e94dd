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

tbuf_library(
    name = "planted",
    testonly = True,
    srcs = ["planted_backend.cc"],
    hdrs = ["planted_backend.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//backends/sim",
        "//core/abi",
    ],
)

tbuf_test(
    name = "conformance_test",
    srcs = ["conformance_test.cc"],
    plugins = ["//examples/backend:libtbuf_backend_toy.so"],
    deps = [
        ":conforms",
        ":planted",
        "//:tbuf",
    ],
)
