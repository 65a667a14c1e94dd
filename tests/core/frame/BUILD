load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_test")

# The program that uses it links the library, or just the part that describes tensors.
tbuf_library(
    name = "cases",
    testonly = True,
    srcs = [
        "cases.cc",
        "expectation.cc",
        "reference.cc",
    ],
    hdrs = [
        "cases.h",
        "expectation.h",
        "reference.h",
    ],
    deps = [
        "//core/convert:arithmetic",
        "//include:api",
    ],
    alwayslink = True,
)

tbuf_library(
    name = "on_device",
    testonly = True,
    srcs = ["on_device.cc"],
    hdrs = ["on_device.h"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":cases",
        "//:tbuf",
    ],
)

tbuf_test(
    name = "property_test",
    srcs = ["property_test.cc"],
    deps = [
        ":cases",
        "//core/frame:host",
    ],
)

# The part of it that is worth running under ThreadSanitizer.
sh_test(
    name = "threads_test",
    srcs = [":property_test"],
    args = ["--gtest_filter=*.ThreadsShare*"],
    tags = ["threads"],
)

tbuf_test(
    name = "frame_test",
    srcs = [
        "frame_test.cc",
        "preprocess_test.cc",
        "queued_test.cc",
        "routes_test.cc",
    ],
    deps = [
        ":on_device",
        "//:tbuf",
        "//core/convert:arithmetic",
        "//tests/support:refusal",
        "//tests/support:values",
    ],
)
