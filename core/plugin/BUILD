load("//core:layers.bzl", "core_layer")

core_layer(
    name = "plugin",
    also_visible_to = ["//backends:__pkg__"],
    below = ["base"],
    linkopts = ["-ldl"],
    local_defines = ["BOOST_DLL_USE_STD_FS"],
)
