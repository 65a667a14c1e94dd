load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_library")

package(
    default_testonly = True,
    default_visibility = ["//:__subpackages__"],
)

exports_files(["layer.json"])

tbuf_library(
    name = "control",
    hdrs = ["control.h"],
    linkopts = ["-ldl"],
    deps = ["@tbuf_vulkan//:headers"],
)

tbuf_binary(
    name = "liblayer.so",
    srcs = [
        "faults.cc",
        "hooks.h",
        "layer.cc",
        "machines.cc",
    ],
    linkopts = ["-Wl,-z,nodelete"],
    linkshared = True,
    deps = [":control"],
)
