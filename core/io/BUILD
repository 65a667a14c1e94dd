load("//core:layers.bzl", "core_layer")

core_layer(
    name = "io",
    below = ["buffer"],
    public_hdrs = ["tensor_file.h"],
)
