load("//core:layers.bzl", "core_layer")

core_layer(
    name = "run",
    below = [
        "buffer",
        "io",
    ],
    public_hdrs = [
        "fields.h",
        "op.h",
        "pipeline.h",
        "runner.h",
    ],
)
