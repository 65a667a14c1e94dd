load("//tools/bazel:defs.bzl", "tbuf_library")

tbuf_library(
    name = "sim",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//backends:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//backends/posix",
        "//core/abi",
        "//core/diagnostics:findings",
    ],
)

# The geometry of accesses, which is tested by itself.
tbuf_library(
    name = "runs",
    testonly = True,
    srcs = ["runs.cc"],
    hdrs = [
        "range.h",
        "runs.h",
        "runs_map.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = ["//core/abi"],
)

# The instruction decoders, so that each is tested on every processor.
tbuf_library(
    name = "processor",
    testonly = True,
    hdrs = [
        "processor.h",
        "range.h",
    ],
    visibility = ["//tests:__subpackages__"],
)
