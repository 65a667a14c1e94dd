load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

tbuf_library(
    name = "dpu",
    srcs = ["dpu.cc"],
    hdrs = ["dpu.h"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = ["@tbuf_vart//:vart"],
    alwayslink = True,
)

# The same as one of VART's runner libraries, whose addresses are pointers.
tbuf_binary(
    name = "libvart-test-dpu.so",
    linkshared = True,
    deps = [":dpu"],
)
