"""Compiles compute shaders."""

load("@tbuf_vulkan//:defs.bzl", "NEEDS_VULKAN")

def spirv_library(name, src, includes = [], visibility = None):
    """`:name` is the header NAME.h, whose array `name` is the GLSL file `src` as SPIR-V."""
    native.genrule(
        name = name + "_header",
        srcs = [src] + includes + ["@tbuf_vulkan//:glslang"],
        outs = [name + ".h"],
        cmd = "$(location @tbuf_vulkan//:glslang) --quiet --target-env vulkan1.2 --vn %s -o $@ $(location %s)" % (name, src),
        target_compatible_with = NEEDS_VULKAN,
    )
    native.cc_library(name = name, textual_hdrs = [name + ".h"], visibility = visibility)
