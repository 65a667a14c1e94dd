load("//core:layers.bzl", "core_layer")

core_layer(
    name = "buffer",
    below = [
        "copy",
        "device",
    ],
)
