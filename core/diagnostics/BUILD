load("//core:layers.bzl", "core_layer")
load("//tools/bazel:defs.bzl", "tbuf_library")

FINDINGS = glob([
    "call_stack.*",
    "findings.*",
])

RACE_CHECK = glob([
    "*_watch*",
    "file_mapping.*",
    "race_checker.*",
    "untrapped_bytes.*",
    "vector_clock.*",
    "watched_use.*",
])

# How sim and the race check report. libbacktrace is GCC's, and is linked statically.
tbuf_library(
    name = "findings",
    srcs = [file for file in FINDINGS if file.endswith(".cc")],
    hdrs = [file for file in FINDINGS if file.endswith(".h")],
    linkopts = [
        "-lbacktrace",
        "-ldl",
    ],
    visibility = ["//backends/sim:__pkg__"],
    deps = ["//core/abi"],
)

# The race check observes the stream engine, so it comes after that. The engine does not know it.
tbuf_library(
    name = "race_checker",
    srcs = [file for file in RACE_CHECK if file.endswith(".cc")],
    hdrs = [file for file in RACE_CHECK if file.endswith(".h")],
    visibility = ["//core/device:__pkg__"],
    deps = [
        ":findings",
        "//core/stream",
    ],
)

core_layer(
    name = "diagnostics",
    below = ["plugin"],
    exclude = FINDINGS + RACE_CHECK,
)
