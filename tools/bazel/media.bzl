"""Finds the libraries that frames come from: GStreamer and OpenCV."""

_BUILD = """
cc_library(
    name = "{name}",
    hdrs = glob(["include/**/*.h", "include/**/*.hpp"], allow_empty = True),
    includes = {includes},
    linkopts = {linkopts},
    target_compatible_with = {needs},
    visibility = ["//visibility:public"],
)
"""

def _library(name, includes, linkopts):
    """The text of a target, which drops out of the build if there is nothing to link."""
    needs = [] if linkopts else ["@tensorbuf//tools/bazel:missing_sdk"]
    return _BUILD.format(name = name, includes = includes, linkopts = linkopts, needs = needs)

def _pkg_config(ctx, *arguments):
    """The words of the answer, of which there are none if pkg-config or a package is missing."""
    if not ctx.which("pkg-config"):
        return []
    answer = ctx.execute(["pkg-config"] + list(arguments))
    return [word for word in answer.stdout.strip().split(" ") if word and answer.return_code == 0]

def _gstreamer_impl(ctx):
    packages = ["gstreamer-video-1.0", "gstreamer-allocators-1.0"]
    includes = []
    for flag in _pkg_config(ctx, "--cflags-only-I", *packages):
        # The other folders are those of private dependencies, which no header includes.
        if flag.endswith(("/gstreamer-1.0", "/glib-2.0", "/glib-2.0/include")):
            includes.append("include/%d" % len(includes))
            ctx.symlink(flag[len("-I"):], includes[-1])
    ctx.file("BUILD", "".join([
        _library("video", includes, _pkg_config(ctx, "--libs", *packages)),
        _library("app", includes, _pkg_config(ctx, "--libs", "gstreamer-app-1.0", *packages)),
    ]))

gstreamer_repository = repository_rule(
    implementation = _gstreamer_impl,
    environ = ["PKG_CONFIG_PATH"],
    local = True,
)

# Debian's package of OpenCV's core has no file for pkg-config.
def _opencv_impl(ctx):
    folders = [ctx.path(prefix + "/include/opencv4/opencv2") for prefix in ["/usr/local", "/usr"]]
    found = [folder for folder in folders if folder.get_child("core.hpp").exists]
    if found:
        ctx.symlink(found[0], "include/opencv2")
    has_imgproc = found and found[0].get_child("imgproc.hpp").exists
    ctx.file("BUILD", "".join([
        _library("core", ["include"], ["-lopencv_core"] if found else []),
        _library("imgproc", ["include"], ["-lopencv_imgproc", "-lopencv_core"] if has_imgproc else []),
    ]))

opencv_repository = repository_rule(implementation = _opencv_impl, local = True)
