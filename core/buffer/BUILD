load("//core:layers.bzl", "core_layer")

core_layer(
    name = "buffer",
    below = [
        "convert",
        "device",
    ],
    public_hdrs = [
        "access.h",
        "byte_buffer.h",
        "memory_handle.h",
        "tensor_buffer.h",
    ],
)
