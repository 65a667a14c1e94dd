load("//core:layers.bzl", "core_layer")
load("//tools/bazel:defs.bzl", "tbuf_library")

tbuf_library(
    name = "byte_table",
    srcs = ["simd/byte_table.cc"],
    hdrs = ["simd/byte_table.h"],
)

tbuf_library(
    name = "kernels",
    srcs = ["simd/kernels.cc"],
    hdrs = ["simd/kernels.h"],
    # Highway's assertions, which an unoptimised build turns on, would need its library.
    local_defines = ["HWY_IS_DEBUG_BUILD=0"],
    textual_hdrs = ["simd/kernels.cc"] + glob(["simd/*.inc"]),
    deps = [
        ":byte_table",
        "//core/convert:arithmetic",
        "//core/convert:instruction_sets",
    ],
)

# What needs no device: an output's table, and the work on memory that the host can reach.
HOST = glob(["host/*"]) + [
    "output.cc",
    "output.h",
    "planes.h",
    "spare.h",
]

tbuf_library(
    name = "host",
    srcs = [file for file in HOST if file.endswith(".cc")],
    hdrs = [file for file in HOST if file.endswith(".h")],
    visibility = ["//tests/core/frame:__pkg__"],
    deps = [
        ":kernels",
        "//core/convert",
    ],
)

core_layer(
    name = "frame",
    below = ["buffer"],
    exclude = HOST + ["simd/*"],
    deps = [":host"],
)
