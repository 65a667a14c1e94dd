load("//core:layers.bzl", "core_layer")
load("//tools/bazel:defs.bzl", "tbuf_library")

# The label that backends and ops depend on, for the headers in include/tbuf/convert.
alias(
    name = "arithmetic",
    actual = "//include:arithmetic",
    visibility = ["//visibility:public"],
)

tbuf_library(
    name = "instruction_sets",
    hdrs = ["simd/instruction_sets.h"],
    textual_hdrs = ["simd/compiled_kernels.inc"],
    visibility = ["//core/frame:__pkg__"],
)

tbuf_library(
    name = "kernels",
    srcs = ["simd/kernels.cc"],
    hdrs = ["simd/kernels.h"],
    # Lets the compiler turn comparisons of floats into vector selections. No result changes.
    copts = ["-fno-trapping-math"],
    # Highway's assertions, which an unoptimised build turns on, would need its library.
    local_defines = ["HWY_IS_DEBUG_BUILD=0"],
    textual_hdrs = ["simd/kernels.cc"] + glob(["simd/*.inc"]),
    deps = [
        ":arithmetic",
        ":instruction_sets",
    ],
)

core_layer(
    name = "convert",
    below = ["types"],
    exclude = ["simd/*"],
    deps = [":kernels"],
)
