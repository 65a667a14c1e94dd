"""Finds OpenCL's headers and loader, which only an example uses."""

_BUILD = """
cc_library(
    name = "loader",
    linkopts = ["-lOpenCL"],
    target_compatible_with = {needs},
    visibility = ["//visibility:public"],
)
"""

def _opencl_impl(ctx):
    found = ctx.path("/usr/include/CL/cl.h").exists
    has_loader = found and "/" in ctx.execute(["cc", "-print-file-name=libOpenCL.so"]).stdout
    ctx.file("BUILD", _BUILD.format(needs = [] if has_loader else ["@tensorbuf//tools/bazel:missing_sdk"]))

opencl_repository = repository_rule(implementation = _opencl_impl, local = True)
