load("//core:layers.bzl", "core_layer")

core_layer(
    name = "copy",
    below = [
        "convert",
        "memory",
    ],
)
