load("//core:layers.bzl", "core_layer")

core_layer(
    name = "device",
    below = ["types"],
    deps = ["//core:engine"],
)
