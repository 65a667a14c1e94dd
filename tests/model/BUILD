load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_test")

# Writes random programs, and runs them with the library and without it.
tbuf_library(
    name = "model",
    testonly = True,
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    copts = ["-O1"],
    deps = [
        "//:tbuf",
        "//tests/conformance:planted",
    ],
)

tbuf_test(
    name = "model_test",
    srcs = ["model_test.cc"],
    tags = ["threads"],
    deps = [":model"],
)

tbuf_test(
    name = "mutation_test",
    srcs = ["mutation_test.cc"],
    deps = [
        ":model",
        "//backends/sim:processor",
    ],
)
