load("//tools/bazel:defs.bzl", "tbuf_binary")

tbuf_binary(
    name = "share_frame",
    srcs = ["share_frame.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//:tbuf"],
)

sh_test(
    name = "share_frame_test",
    size = "small",
    srcs = [":share_frame"],
)
