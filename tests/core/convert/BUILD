load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_library", "tbuf_pytest", "tbuf_test")

tbuf_library(
    name = "reference",
    testonly = True,
    srcs = ["reference.cc"],
    hdrs = ["reference.h"],
    visibility = ["//tests:__subpackages__"],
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

# The part of it that is worth running under ThreadSanitizer.
sh_test(
    name = "threads_test",
    srcs = [":property_test"],
    args = ["--gtest_filter=*.ThreadsShare*"],
    tags = ["threads"],
)

# A sanitizer's frames are larger, and say nothing about the library's.
tbuf_test(
    name = "small_stack_test",
    srcs = ["small_stack_test.cc"],
    tags = ["no_sanitizer"],
    deps = [
        "//:tbuf",
        "//tests/support:allocations",
        "//tests/support:stack",
    ],
)

tbuf_binary(
    name = "libnumpy_bridge.so",
    testonly = True,
    srcs = ["numpy_bridge.cc"],
    linkshared = True,
    deps = ["//:tbuf"],
)

tbuf_pytest(
    name = "numpy_test",
    src = "numpy_test.py",
    data = [":libnumpy_bridge.so"],
    tags = ["no_sanitizer"],
)
