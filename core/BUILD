load("//tools/bazel:defs.bzl", "tbuf_library")

# These folders still include each other.
tbuf_library(
    name = "engine",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    linkopts = ["-ldl"],
    local_defines = ["BOOST_DLL_USE_STD_FS"],
    visibility = ["//core:__subpackages__"],
    deps = ["//core/types"],
    alwayslink = True,
)
