load("//core:layers.bzl", "core_layer")
load("//tools/bazel:defs.bzl", "tbuf_library")

RACE_CHECK = [
    "race_checker.cc",
    "race_checker.h",
    "vector_clock.h",
    "watched_use.cc",
    "watched_use.h",
]

# The race check observes the stream engine, so it comes after that. The engine does not know it.
tbuf_library(
    name = "race_checker",
    srcs = [file for file in RACE_CHECK if file != "race_checker.h"],
    hdrs = ["race_checker.h"],
    visibility = ["//core/device:__pkg__"],
    deps = ["//core/stream"],
)

core_layer(
    name = "diagnostics",
    below = ["plugin"],
    exclude = RACE_CHECK,
)
