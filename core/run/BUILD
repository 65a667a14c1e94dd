load("//core:layers.bzl", "core_layer")

core_layer(
    name = "run",
    below = [
        "buffer",
        "io",
        "tensor",
    ],
    public_hdrs = [
        "buffer_manager.h",
        "fields.h",
        "op.h",
        "pipeline.h",
        "runner.h",
    ],
)
