load("//tools/bazel:defs.bzl", "tbuf_binary", "tbuf_library")

package(default_testonly = True)

tbuf_library(
    name = "fuzzer",
    srcs = ["fuzzer.cc"],
    hdrs = ["fuzzer.h"],
    deps = [
        "//:tbuf",
        "//core/base:text",
    ],
    alwayslink = True,
)

READERS = [
    "npy",
    "npz",
    "pb",
    "safetensors",
    "tensor",
]

# Every build compiles the targets. Linking them takes clang, and --config=fuzz.
[
    (
        tbuf_library(
            name = name,
            srcs = [("tensor_file" if name in READERS else name) + "_fuzzer.cc"],
            local_defines = ["FUZZED_EXTENSION='\".%s\"'" % name],
            deps = [":fuzzer"],
            alwayslink = True,
        ),
        tbuf_binary(
            name = name + "_fuzzer",
            linkopts = ["-fsanitize=fuzzer"],
            tags = ["manual"],
            deps = [name],
        ),
    )
    for name in READERS + [
        "pipeline",
        "uri",
    ]
]
