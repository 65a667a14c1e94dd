load("//tests/doubles/vulkan:defs.bzl", "on_lavapipe", "rerun")
load("//tools/bazel:defs.bzl", "tbuf_library", "tbuf_test")

# Writes random programs, and runs them with the library and without it.
tbuf_library(
    name = "model",
    testonly = True,
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    copts = ["-O1"],
    deps = [
        "//:tbuf",
        "//tests/conformance:planted",
    ],
)

tbuf_test(
    name = "model_test",
    srcs = ["model_test.cc"],
    tags = ["threads"],
    deps = [":model"],
)

# The programs sync single bytes by hand, which is right only where a sync does not widen.
[
    on_lavapipe(
        rerun,
        name = "vulkan_%s_test" % (machine or "software"),
        args = ["--gtest_filter=*ModelsBytes*"],
        env = {
            "TBUF_MODEL_DEVICE": "vulkan:0?pool=1M",
            "TBUF_MODEL_PROGRAMS": "50",
            "TBUF_MODEL_SEED": str(50 * index),
        },
        machine = machine,
        program = ":model_test",
    )
    for index, machine in enumerate([
        "",
        "discrete",
        "bytewise",
    ])
]

tbuf_test(
    name = "mutation_test",
    srcs = ["mutation_test.cc"],
    deps = [
        ":model",
        "//backends/sim:processor",
    ],
)
