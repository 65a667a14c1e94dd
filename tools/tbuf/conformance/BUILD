load("//tools/bazel:defs.bzl", "tbuf_library")

# What `tbuf check` runs.
tbuf_library(
    name = "conformance",
    srcs = [
        "check.cc",
        "check.h",
        "conformance.cc",
        "hold.cc",
        "hold.h",
    ] + glob(["*_checks.cc"]),
    hdrs = ["conformance.h"],
    visibility = ["//visibility:public"],
    deps = ["//:tbuf"],
)
