load("@local_cuda//:defs.bzl", "NEEDS_CUDA")
load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_plugin")
load(":defs.bzl", "cuda_kernels")

package(default_visibility = ["//visibility:public"])

tbuf_library(
    name = "kernel",
    hdrs = ["kernels/kernel.h"],
)

# The driver, contexts and modules: all that an op needs to launch kernels of its own.
tbuf_library(
    name = "driver",
    srcs = [
        "context.cc",
        "driver.cc",
        "module.cc",
    ],
    hdrs = [
        "context.h",
        "driver.h",
        "module.h",
    ],
    linkopts = ["-ldl"],
    target_compatible_with = NEEDS_CUDA,
    deps = [
        ":kernel",
        "//core/abi",
        "@local_cuda//:headers",
    ],
)

tbuf_library(
    name = "kernel_parts",
    hdrs = [
        "kernels/aligned.h",
        "kernels/arguments.h",
        "kernels/frame_arguments.h",
        "kernels/frame_bands.h",
        "kernels/frame_tile.h",
        "kernels/general.h",
        "kernels/groups.h",
        "kernels/shared_tile.h",
        "kernels/values.h",
        "kernels/wide.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":kernel",
        "//core/convert:arithmetic",
    ],
)

tbuf_library(
    name = "helper_threads",
    srcs = ["helper_threads.cc"],
    hdrs = ["helper_threads.h"],
    linkopts = ["-pthread"],
    visibility = ["//tests/backends/cuda:__pkg__"],
)

tbuf_library(
    name = "step_parts",
    hdrs = ["step_parts.h"],
    visibility = ["//tests/backends/cuda:__pkg__"],
    deps = ["//core/convert:arithmetic"],
)

cuda_kernels(
    name = "kernels",
    src = "kernels/kernels.cc",
    deps = [":kernel_parts"],
)

cuda_kernels(
    name = "frame_kernels",
    src = "kernels/frame_kernels.cc",
    deps = [":kernel_parts"],
)

tbuf_plugin(
    name = "libtbuf_backend_cuda.so",
    srcs = [
        "choice.cc",
        "choice.h",
        "cuda_device.cc",
        "cuda_device.h",
        "external_memory.cc",
        "external_memory.h",
        "foreign.cc",
        "foreign.h",
        "frame_launcher.cc",
        "frame_launcher.h",
        "heaps.cc",
        "heaps.h",
        "host_transfers.cc",
        "host_transfers.h",
        "launcher.cc",
        "launcher.h",
        "loaded_kernels.cc",
        "loaded_kernels.h",
        "memories.cc",
        "memories.h",
        "pitched_copy.cc",
        "pitched_copy.h",
        "slot_loads.cc",
        "slot_loads.h",
        "step_shape.h",
        "stream_holds.cc",
        "stream_holds.h",
        "streams.cc",
        "streams.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        ":driver",
        ":frame_kernels",
        ":helper_threads",
        ":kernel_parts",
        ":kernels",
        ":step_parts",
        "//backends/cpu:shared_file",
        "//backends/posix",
    ],
)

# <tbuf/interop/cuda.hpp> and <tbuf/interop/tensorrt.hpp>. Use it together with //:tbuf.
tbuf_library(
    name = "interop",
    target_compatible_with = NEEDS_CUDA,
    deps = [
        "//include:interop_cuda",
        "//include:interop_tensorrt",
        "@local_cuda//:headers",
    ],
)
