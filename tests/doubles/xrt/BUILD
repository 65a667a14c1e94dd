load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_library", "tbuf_plugin")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

# The xrt backend with the layer built in. To run any test or command on xrt:0 and xrt:1, list it
# under `plugins`; nothing else is needed.
tbuf_plugin(
    name = "libtbuf_backend_xrt.so",
    deps = [
        ":layer",
        "//backends/xrt:backend",
    ],
)

# For a test that calls XRT itself, or looks at the card's side. It then loads the real plugin.
tbuf_library(
    name = "layer",
    srcs = [
        "cards.cc",
        "kernels.cc",
        "memory.cc",
        "memory.h",
        "objects.cc",
        "state.h",
    ],
    linkopts = [
        "-ldl",
        "-rdynamic",
    ],
    deps = [
        ":controls",
        ":design",
        "//core/abi",
    ],
    alwayslink = True,
)

tbuf_library(
    name = "controls",
    hdrs = ["layer.h"],
)

tbuf_library(
    name = "design",
    srcs = ["design.cc"],
    hdrs = ["design.h"],
    deps = [
        "//core/abi",
        "@tbuf_xrt//:noop",
    ],
)

tbuf_binary(
    name = "write_xclbin",
    srcs = ["write_xclbin.cc"],
    deps = [":design"],
)
