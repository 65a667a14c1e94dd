load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_test")

PHYS = ["//backends/phys:libtbuf_backend_phys.so"]

tbuf_library(
    name = "pictures",
    testonly = True,
    hdrs = ["pictures.h"],
    deps = [
        "//:tbuf",
        "//tests/support:refusal",
        "//tests/support:values",
    ],
)

tbuf_test(
    name = "gstreamer_test",
    size = "small",
    srcs = ["gstreamer_test.cc"],
    plugins = PHYS,
    deps = [
        ":pictures",
        "//:gstreamer_interop",
        "//tests/doubles/phys",
        "@tbuf_gstreamer//:app",
    ],
)

tbuf_test(
    name = "opencv_test",
    size = "small",
    srcs = ["opencv_test.cc"],
    deps = [
        ":pictures",
        "//:opencv_interop",
        "@tbuf_opencv//:imgproc",
    ],
)

# A real driver's buffers are in //tests/guest.
tbuf_test(
    name = "v4l2_test",
    size = "small",
    srcs = ["v4l2_test.cc"],
    plugins = PHYS,
    deps = [
        ":pictures",
        "//:v4l2_interop",
        "//tests/doubles/phys",
    ],
)
