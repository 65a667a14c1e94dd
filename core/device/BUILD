load("//core:layers.bzl", "core_layer")

core_layer(
    name = "device",
    below = ["stream"],
    deps = ["//core/diagnostics:race_checker"],
)
