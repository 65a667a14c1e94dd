load("//core:layers.bzl", "core_layer")

core_layer(
    name = "convert",
    below = ["types"],
    public_hdrs = [],
)
