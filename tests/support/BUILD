load("//tools/bazel:defs.bzl", "tbuf_library")

tbuf_library(
    name = "refusal",
    testonly = True,
    hdrs = ["refusal.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//core/abi"],
)

tbuf_library(
    name = "allocations",
    testonly = True,
    srcs = ["allocations.cc"],
    hdrs = ["allocations.h"],
    visibility = ["//tests:__subpackages__"],
    alwayslink = True,
)

tbuf_library(
    name = "values",
    testonly = True,
    hdrs = ["values.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//:tbuf"],
)

tbuf_library(
    name = "stack",
    testonly = True,
    hdrs = ["stack.h"],
    visibility = ["//tests:__subpackages__"],
)

# Every tbuf_test links this.
tbuf_library(
    name = "tsan_suppressions",
    testonly = True,
    srcs = ["tsan_suppressions.cc"],
    visibility = ["//:__subpackages__"],
    alwayslink = True,
)
