load("@tbuf_dlpack//:defs.bzl", "DLPACK_FOUND")
load("//core:layers.bzl", "core_layer")

core_layer(
    name = "io",
    below = ["buffer"],
    exclude = ["dlpack_missing.cc" if DLPACK_FOUND else "dlpack.cc"],
    deps = ["@tbuf_dlpack//:dlpack"],
)
