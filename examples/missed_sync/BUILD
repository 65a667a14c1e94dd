load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_pytest")

tbuf_binary(
    name = "missed_sync",
    srcs = ["missed_sync.cc"],
    copts = ["-g"],  # With this, a report names lines.
    deps = ["//:tbuf"],
)

tbuf_pytest(
    name = "missed_sync_test",
    src = "missed_sync_test.py",
    data = [
        "missed_sync.cc",
        ":missed_sync",
    ],
    tags = ["no_sanitizer"],
)
