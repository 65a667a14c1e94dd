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

# The assertion that a planted flaw always fails its check.
tbuf_library(
    name = "caught",
    testonly = True,
    hdrs = ["caught.h"],
    deps = [":conformance"],
)

tbuf_test(
    name = "conformance_test",
    srcs = [
        "alignment_test.cc",
        "asynchronous_test.cc",
        "bracket_backend.h",
        "conformance_test.cc",
        "eager_backend.cc",
        "eager_backend.h",
        "engine.h",
        "handles_test.cc",
        "opening_test.cc",
        "pairing_test.cc",
    ],
    plugins = ["//examples/backend:libtbuf_backend_toy.so"],
    deps = [
        ":caught",
        ":conforms",
        ":planted",
        "//:tbuf",
        "//backends/sim",
        "//tests/support:refusal",
        "//tests/support:values",
    ],
)

tbuf_test(
    name = "opencl_test",
    srcs = ["opencl_test.cc"],
    env = {
        "OCL_ICD_VENDORS": "pocl.icd",
        "POCL_DEVICES": "pthread pthread",
    },
    plugins = [
        "//examples/opencl:libtbuf_backend_opencl.so",
        "//examples/opencl:libtbuf_op_square.so",
    ],
    tags = ["no_sanitizer"],  # PoCL's compiler leaks.
    deps = [
        ":caught",
        ":conforms",
        "//examples/opencl",
        "//tests/support:refusal",
        "//tests/support:values",
    ],
)
