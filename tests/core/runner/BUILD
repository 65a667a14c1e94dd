load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_plugin", "tbuf_test")

tbuf_library(
    name = "test_ops",
    testonly = True,
    hdrs = ["test_ops.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:tbuf",
        "//tests/support:refusal",
        "//tests/support:values",
    ],
)

tbuf_test(
    name = "runner_test",
    srcs = ["runner_test.cc"],
    tags = ["threads"],
    deps = [
        ":test_ops",
        "//tests/support:allocations",
    ],
)

tbuf_test(
    name = "order_test",
    srcs = ["order_test.cc"],
    tags = ["threads"],
    deps = [":test_ops"],
)

tbuf_test(
    name = "pipeline_test",
    srcs = ["pipeline_test.cc"],
    deps = [":test_ops"],
)

tbuf_test(
    name = "threads_test",
    srcs = ["threads_test.cc"],
    tags = ["threads"],
    deps = [":test_ops"],
)

tbuf_test(
    name = "scale_test",
    size = "large",
    srcs = ["scale_test.cc"],
    tags = [
        "no_emulator",
        "no_sanitizer",
    ],
    deps = [":test_ops"],
)

tbuf_test(
    name = "growth_test",
    srcs = ["growth_test.cc"],
    deps = [
        ":test_ops",
        "//tests/support:allocations",
    ],
)

tbuf_test(
    name = "own_preprocess_test",
    srcs = [
        "own_preprocess.h",
        "own_preprocess_test.cc",
    ],
    plugins = ["//tests/core/runner:libtbuf_op_mine.so"],
    deps = ["//:tbuf"],
)

tbuf_plugin(
    name = "libtbuf_op_mine.so",
    testonly = True,
    srcs = [
        "own_preprocess.h",
        "own_preprocess_plugin.cc",
    ],
    deps = ["//core/abi"],
)

tbuf_test(
    name = "pitched_arguments_test",
    srcs = [
        "placed_arguments_test.cc",
        "preprocess_op_test.cc",
        "strided_op_test.cc",
    ],
    deps = [
        "//:tbuf",
        "//tests/support:allocations",
        "//tests/support:refusal",
        "//tests/support:values",
    ],
)
