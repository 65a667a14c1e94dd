load("//core:layers.bzl", "core_layer")

core_layer(
    name = "device",
    below = ["types"],
    linkopts = [
        "-ldl",
        "-pthread",
    ],
    local_defines = ["BOOST_DLL_USE_STD_FS"],
    public_hdrs = [
        "device.h",
        "stream.h",
    ],
)
