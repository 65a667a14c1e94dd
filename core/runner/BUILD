load("//core:layers.bzl", "core_layer")

core_layer(
    name = "runner",
    below = [
        "op",
        "tensor",
    ],
)
