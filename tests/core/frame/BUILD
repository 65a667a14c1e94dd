load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_library", "tbuf_pytest", "tbuf_test")

# The program that uses it links the library, or just the part that describes tensors.
tbuf_library(
    name = "cases",
    testonly = True,
    srcs = [
        "cases.cc",
        "expectation.cc",
        "reference.cc",
    ],
    hdrs = [
        "cases.h",
        "expectation.h",
        "reference.h",
    ],
    deps = [
        "//core/convert:arithmetic",
        "//include:api",
    ],
    alwayslink = True,
)

tbuf_library(
    name = "on_device",
    testonly = True,
    srcs = ["on_device.cc"],
    hdrs = ["on_device.h"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":cases",
        "//:tbuf",
    ],
)

tbuf_test(
    name = "property_test",
    srcs = ["property_test.cc"],
    deps = [
        ":cases",
        "//core/frame:host",
    ],
)

# The part of it that is worth running under ThreadSanitizer.
sh_test(
    name = "threads_test",
    srcs = [":property_test"],
    args = ["--gtest_filter=*.ThreadsShare*"],
    tags = ["threads"],
)

tbuf_test(
    name = "frame_test",
    srcs = [
        "frame_test.cc",
        "preprocess_test.cc",
        "queued_test.cc",
        "routes_test.cc",
    ],
    deps = [
        ":on_device",
        "//:tbuf",
        "//core/convert:arithmetic",
        "//tests/support:refusal",
        "//tests/support:values",
    ],
)

tbuf_test(
    name = "resources_test",
    srcs = ["resources_test.cc"],
    plugins = ["//backends/phys:libtbuf_backend_phys.so"],
    # A sanitizer's frames are far larger.
    tags = ["no_sanitizer"],
    deps = [
        "//:tbuf",
        "//tests/doubles/phys",
        "//tests/support:allocations",
        "//tests/support:stack",
        "//tests/support:values",
    ],
)

tbuf_binary(
    name = "libresize_bridge.so",
    testonly = True,
    srcs = ["resize_bridge.cc"],
    linkopts = ["-lopencv_imgproc"],
    linkshared = True,
    deps = [
        "//:tbuf",
        "@tbuf_peers//:peers",
    ],
)

tbuf_pytest(
    name = "peers_test",
    src = "peers_test.py",
    data = [
        "draw_fits.py",
        "resize_bridge.py",
        ":libresize_bridge.so",
        "//:docs/fits.png",
    ],
    python = "TBUF_TEST_ONNX_PYTHON",
    tags = ["no_sanitizer"],
)
