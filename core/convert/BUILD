load("//core:layers.bzl", "core_layer")
load("//tools/bazel:defs.bzl", "tbuf_headers")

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

core_layer(
    name = "convert",
    below = ["types"],
    exclude = ARITHMETIC,
    public_hdrs = [],
    deps = [":arithmetic"],
)
