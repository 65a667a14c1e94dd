load("//core:layers.bzl", "core_layer")

core_layer(
    name = "stream",
    also_visible_to = ["//core/diagnostics:__pkg__"],
    below = ["memory"],
)
