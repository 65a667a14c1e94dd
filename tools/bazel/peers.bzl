"""Finds the libraries that calls and frames race: Debian's OpenCV, libyuv and VART."""

_HEADERS = [
    "libyuv.h",
    "opencv4/opencv2/dnn.hpp",
    "opencv4/opencv2/imgproc.hpp",
    "vart/mm/host_flat_tensor_buffer.hpp",
]

_LIBRARIES = "opencv_core opencv_dnn vart-mem-manager vart-runner xir unilog glog"

_BUILD = """
cc_library(
    name = "peers",
    hdrs = glob(["include/**"], allow_empty = True),
    includes = ["include"],
    linkopts = {linkopts},
    target_compatible_with = {needs},
    visibility = ["//visibility:public"],
)
"""

def _peers_impl(ctx):
    found = all([ctx.path("/usr/include/" + header).exists for header in _HEADERS])
    if found:
        ctx.symlink("/usr/include/opencv4/opencv2", "include/opencv2")
    ctx.file("BUILD", _BUILD.format(
        linkopts = ["-l" + library for library in _LIBRARIES.split(" ")],
        needs = [] if found else ["@tensorbuf//tools/bazel:missing_sdk"],
    ))

peers_repository = repository_rule(implementation = _peers_impl, local = True)
