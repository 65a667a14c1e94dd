load("//core:layers.bzl", "core_layer")

core_layer(
    name = "tensor",
    below = [
        "types",
        "buffer",
        "io",
    ],
    public_hdrs = ["tensor.h"],
)
