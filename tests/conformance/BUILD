load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_test")

# The suite that `tbuf check` runs, under the label that other workspaces know.
tbuf_library(
    name = "conformance",
    hdrs = ["conformance.h"],
    visibility = ["//visibility:public"],
    deps = ["//tools/tbuf/conformance"],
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
