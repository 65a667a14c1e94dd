"""Finds XRT: in $XILINX_XRT, in /opt/xilinx/xrt, or among the system's packages."""

_BUILD = """
cc_library(
    name = "xrt",
    hdrs = glob(["include/**/*.h"], allow_empty = True),
    # Newer releases moved experimental/ under xrt/.
    includes = ["include", "include/xrt"],
    linkopts = {linkopts},
    target_compatible_with = {needs},
    visibility = ["//visibility:public"],
)

# The card-less noop mode of XRT 2.13, which the tests build on.
cc_library(
    name = "noop",
    target_compatible_with = {noop_needs},
    visibility = ["//visibility:public"],
    deps = [":xrt"],
)
"""

def _find_headers(ctx, roots):
    for root in roots:
        for folder in [root + "/include/xrt", root + "/include"]:
            if ctx.path(folder + "/xrt/xrt_device.h").exists:
                return root, folder
    return None, None

def _xrt_impl(ctx):
    chosen = ctx.os.environ.get("XILINX_XRT")
    root, headers = _find_headers(ctx, ([chosen] if chosen else []) + ["/opt/xilinx/xrt", "/usr"])
    linkopts = ["-lxrt_coreutil", "-luuid"]
    has_noop = False
    if root:
        if ctx.path(headers + "/xrt.h").exists:
            ctx.symlink(headers, "include")
        else:
            # Newer releases keep every header under xrt/, beside those of other packages.
            ctx.symlink(headers + "/xrt", "include/xrt")
        if root != "/usr":
            linkopts = ["-L%s/lib" % root, "-Wl,-rpath,%s/lib" % root] + linkopts
        noop = ["find", root + "/lib", "-maxdepth", "2", "-name", "libxrt_noop.so.2.13.*"]
        has_noop = bool(ctx.execute(noop).stdout)
    missing = ["@tensorbuf//tools/bazel:missing_sdk"]
    ctx.file("BUILD", _BUILD.format(
        linkopts = linkopts,
        needs = [] if root else missing,
        noop_needs = [] if has_noop else missing,
    ))
    ctx.file("defs.bzl", "XRT_FOUND = %r\n" % bool(root))

xrt_repository = repository_rule(implementation = _xrt_impl, environ = ["XILINX_XRT"], local = True)
