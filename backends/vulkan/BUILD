load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_plugin")
load(":defs.bzl", "spirv_library")

package(default_visibility = ["//visibility:public"])

# Functions, shaders and plain buffers: all that an op needs to run shaders of its own.
tbuf_library(
    name = "api",
    srcs = [
        "api.cc",
        "dedicated_buffer.cc",
        "shader.cc",
    ],
    hdrs = [
        "api.h",
        "dedicated_buffer.h",
        "shader.h",
    ],
    deps = [
        "//core/abi",
        "//include:interop_vulkan_handles",
        "@tbuf_vulkan//:headers",
    ],
)

[
    spirv_library(
        name = shader + "_spirv",
        src = "shaders/%s.comp" % shader,
        includes = glob(["shaders/*.glsl"]) + ["shaders/arguments.h"],
        visibility = ["//visibility:private"],
    )
    for shader in [
        "convert",
        "preprocess",
    ]
]

tbuf_plugin(
    name = "libtbuf_backend_vulkan.so",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "api.*",
            "dedicated_buffer.*",
            "shader.*",
        ],
    ) + ["shaders/arguments.h"],
    linkopts = [
        "-ldl",
        "-pthread",
    ],
    deps = [
        ":api",
        ":convert_spirv",
        ":preprocess_spirv",
        "//backends/posix",
        "//backends/posix:fork_safe_mutex",
        "//core/convert:arithmetic",
        "@tbuf_vulkan//:allocator",
    ],
)

# <tbuf/interop/vulkan.hpp>. Use it together with //:tbuf.
tbuf_library(
    name = "interop",
    deps = [
        "//include:interop_vulkan",
        "//include:interop_vulkan_handles",
        "@tbuf_vulkan//:headers",
    ],
)
