"""The order of core/'s folders. Each may use only those before it, which visibility enforces."""

load("//tools/bazel:defs.bzl", "tbuf_library")

LAYERS = [
    "base",
    "types",
    "convert",
    "plugin",
    "diagnostics",
    "memory",
    "stream",
    "device",
    "copy",
    "buffer",
    "frame",
    "io",
    "tensor",
    "op",
    "runner",
]

def layer_visibility():
    """Who may depend on the current folder's code."""
    above = LAYERS[LAYERS.index(native.package_name().split("/")[1]) + 1:]
    return ["//core/%s:__pkg__" % layer for layer in above] + ["//:__pkg__", "//tests:__subpackages__"]

def core_layer(name, below, exclude = [], deps = [], also_visible_to = [], **kwargs):
    """Declares the library of a folder of core/.

    Args:
      name: the folder's name.
      below: the folders of core/ that it uses.
      exclude: sources that another target builds.
      deps: its other dependencies.
      also_visible_to: packages that may use it, beside the folders after it.
      **kwargs: passed to the library.
    """
    tbuf_library(
        name = name,
        srcs = native.glob(["**/*.cc"], exclude = exclude),
        hdrs = native.glob(["**/*.h"], exclude = exclude),
        deps = ["//include:api"] + ["//core/" + layer for layer in below] + deps,
        alwayslink = True,
        visibility = layer_visibility() + also_visible_to,
        **kwargs
    )
