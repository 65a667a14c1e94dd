load("//tests/doubles/cuda:defs.bzl", "on_cuda_double")
load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_pytest", "tbuf_test")

on_cuda_double(
    tbuf_test,
    name = "backend_test",
    srcs = [
        "descriptor_test.cc",
        "double_fixture.h",
        "driver_rules_test.cc",
        "failure_test.cc",
        "frame_traffic_test.cc",
        "helper_threads_test.cc",
        "launch_test.cc",
        "memory_test.cc",
        "region_test.cc",
        "stream_test.cc",
        "streaming_test.cc",
        "tensorrt_fake.h",
        "tensorrt_test.cc",
    ],
    plugins = ["//examples/classify:libtbuf_op_classifier.so"],
    tags = ["threads"],
    deps = [
        "//:tbuf",
        "//backends/cuda:helper_threads",
        "//backends/cuda:interop",
        "//backends/cuda:step_parts",
        "//backends/posix",
        "//tests/conformance:conforms",
        "//tests/doubles/cuda:control",
        "//tests/support:values",
    ],
)

on_cuda_double(
    tbuf_pytest,
    name = "command_test",
    src = "command_test.py",
    data = ["//tools/tbuf"],
)

tbuf_pytest(
    name = "gpu_check_test",
    src = "gpu_check_test.py",
    data = [
        "exchange_on_gpu.py",
        "run_on_gpu.sh",
    ],
    tags = [
        "no_emulator",
        "no_sanitizer",
    ],
)

# tools/gpu_check.sh takes these three to a GPU as they are.
on_cuda_double(
    tbuf_test,
    name = "frames_test",
    srcs = ["frames_test.cc"],
    deps = [
        "//:tbuf",
        "//tests/core/frame:on_device",
        "//tests/support:values",
    ],
)

on_cuda_double(
    tbuf_test,
    name = "kernels_test",
    srcs = ["kernels_test.cc"],
    deps = ["//:tbuf"],
)

on_cuda_double(
    tbuf_test,
    name = "process_test",
    srcs = ["process_test.cc"],
    deps = [
        "//:tbuf",
        "//backends/cuda:helper_threads",
    ],
)

# Only tools/gpu_check.sh runs the rest, as they need a GPU.
tbuf_binary(
    name = "runtime_test",
    testonly = True,
    srcs = ["runtime_test.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    linkopts = [
        "-lgtest_main",
        "-lgtest",
    ],
    deps = [
        "//:tbuf",
        "//backends/cuda:interop",
        "@local_cuda//:runtime",
    ],
)
