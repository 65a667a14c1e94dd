load("//core:layers.bzl", "core_layer")

core_layer(
    name = "types",
    below = [],
    public_hdrs = [
        "copy_options.h",
        "dtype.h",
        "index.h",
        "quantization.h",
        "tensor_desc.h",
    ],
)
