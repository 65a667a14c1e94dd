"""The order of core/'s folders. Each may use only those before it, which visibility enforces."""

load("//tools/bazel:defs.bzl", "tbuf_headers", "tbuf_library")

_LAYERS = ["types", "convert", "device", "buffer", "io", "tensor", "run"]

def layer_visibility():
    """Who may depend on the current folder's private code."""
    above = _LAYERS[_LAYERS.index(native.package_name().split("/")[1]) + 1:]
    return ["//core/%s:__pkg__" % layer for layer in above] + ["//:__pkg__", "//tests:__subpackages__"]

def core_layer(name, public_hdrs, below, exclude = [], deps = [], **kwargs):
    """Declares `:headers`, the folder's public face, and `:name`, all its other sources.

    Args:
      name: the folder's name.
      public_hdrs: headers that are installed, and so include only each other and the standard library.
      below: the folders of core/ that it uses.
      exclude: sources that another target builds.
      deps: further dependencies of the private code.
      **kwargs: passed to the library.
    """
    tbuf_headers(
        name = "headers",
        hdrs = public_hdrs,
        deps = ["//core/abi"] + ["//core/%s:headers" % layer for layer in below],
        visibility = layer_visibility(),
    )
    tbuf_library(
        name = name,
        srcs = native.glob(["*.cc"], exclude = exclude),
        hdrs = native.glob(["*.h"], exclude = public_hdrs + exclude),
        deps = [":headers"] + ["//core/" + layer for layer in below] + deps,
        alwayslink = True,
        visibility = layer_visibility(),
        **kwargs
    )
