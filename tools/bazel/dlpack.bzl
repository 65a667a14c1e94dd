"""Finds DLPack's header: under $DLPACK_PATH, or in the system."""

_BUILD = """
cc_library(
    name = "dlpack",
    hdrs = glob(["include/dlpack/dlpack.h"], allow_empty = True),
    includes = ["include"],
    visibility = ["//visibility:public"],
)
"""

def _dlpack_impl(ctx):
    found = False
    for root in [ctx.os.environ.get("DLPACK_PATH"), "/usr/local", "/usr"]:
        header = "%s/include/dlpack/dlpack.h" % root

        # Version 1.1 is the first with all that we use. Debian 12 has 0.6.
        if root and not found and ctx.path(header).exists and "SUBBYTE_TYPE_PADDED" in ctx.read(header):
            ctx.symlink(header, "include/dlpack/dlpack.h")
            found = True
    ctx.file("BUILD", _BUILD)
    ctx.file("defs.bzl", "DLPACK_FOUND = %r\nNEEDS_DLPACK = %r\n" % (
        found,
        [] if found else ["@tensorbuf//tools/bazel:missing_sdk"],
    ))

dlpack_repository = repository_rule(implementation = _dlpack_impl, environ = ["DLPACK_PATH"], local = True)
