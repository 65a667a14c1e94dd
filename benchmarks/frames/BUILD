load("//tools/bazel:defs.bzl", "tbuf_binary")

tbuf_binary(
    name = "frames",
    srcs = ["frame_races.cc"],
    linkopts = [
        "-lopencv_imgproc",
        "-lyuv",
    ],
    deps = [
        "//:tbuf",
        "//benchmarks:race",
        "@tbuf_peers//:peers",
    ],
)
