load("//core:layers.bzl", "core_layer")
load("//tools/bazel:defs.bzl", "tbuf_headers", "tbuf_library")

ARITHMETIC = [
    "arithmetic.h",
    "numbers.h",
]

# What a step of a converting copy computes, for backends and ops that run one themselves.
tbuf_headers(
    name = "arithmetic",
    hdrs = ARITHMETIC,
    visibility = ["//visibility:public"],
    deps = ["//core/abi"],
)

KERNELS = [
    "kernels.cc",
    "kernels.h",
]

tbuf_library(
    name = "kernels",
    srcs = ["kernels.cc"],
    hdrs = ["kernels.h"],
    # Lets the compiler turn comparisons of floats into vector selections. No result changes.
    copts = ["-fno-trapping-math"],
    # Highway's assertions, which an unoptimised build turns on, would need its library.
    local_defines = ["HWY_IS_DEBUG_BUILD=0"],
    textual_hdrs = ["kernels.cc"] + glob(["*.inc"]),
    deps = [":arithmetic"],
)

core_layer(
    name = "convert",
    below = ["types"],
    exclude = ARITHMETIC + KERNELS,
    linkopts = ["-pthread"],
    public_hdrs = [],
    deps = [
        ":arithmetic",
        ":kernels",
    ],
)
