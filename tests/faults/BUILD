load("//tools/bazel:defs.bzl", "tbuf_plugin", "tbuf_test")

tbuf_plugin(
    name = "libflawed_plugin.so",
    testonly = True,
    srcs = ["flawed_plugin.cc"],
    linkopts = ["-ldl"],
    deps = ["//core/abi"],
)

tbuf_test(
    name = "faults_test",
    srcs = glob(["*_test.cc"]) + [
        "failing_backend.cc",
        "failing_backend.h",
        "failing_op.h",
    ],
    data = [":libflawed_plugin.so"],
    shard_count = 3,  # In one piece, this suite outlasts all other tests under ThreadSanitizer.
    tags = ["threads"],
    deps = [
        "//:tbuf",
        "//backends/sim",
        "//tests/conformance:planted",
    ],
)
