load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_pytest", "tbuf_test")

tbuf_test(
    name = "region_test",
    srcs = ["region_test.cc"],
    deps = [
        "//backends:built_in",
        "//core/stream",
    ],
)

tbuf_binary(
    name = "use_after_free",
    testonly = True,
    srcs = ["use_after_free.cc"],
    copts = ["-fsanitize=address"],
    linkopts = ["-fsanitize=address"],
    deps = ["//:tbuf"],
)

tbuf_pytest(
    name = "use_after_free_test",
    src = "use_after_free_test.py",
    data = [":use_after_free"],
    tags = ["no_sanitizer"],
)
