"""Finds nanobind's sources in $NANOBIND_PATH, and Python's headers in $PYTHON_INCLUDE_PATH."""

_BUILD = """
cc_library(
    name = "nanobind",
    srcs = glob(["nanobind/src/nb_combined.cpp"], allow_empty = True),
    hdrs = glob(["nanobind/include/**/*.h", "python/**/*.h"], allow_empty = True),
    copts = ["-std=c++20", "-fvisibility=hidden", "-fno-strict-aliasing"],
    includes = ["nanobind/ext/robin_map/include", "nanobind/include", "python"],
    linkstatic = True,
    target_compatible_with = {needs},
    textual_hdrs = glob(["nanobind/src/*.*", "nanobind/ext/**/*.h"], allow_empty = True),
    visibility = ["//visibility:public"],
)
"""

def _nanobind_impl(ctx):
    nanobind = ctx.os.environ.get("NANOBIND_PATH")
    python = ctx.os.environ.get("PYTHON_INCLUDE_PATH")
    found = nanobind and python and ctx.path(python + "/Python.h").exists
    if found:
        ctx.symlink(nanobind, "nanobind")
        ctx.symlink(python, "python")
    ctx.file("BUILD", _BUILD.format(needs = [] if found else ["@tensorbuf//tools/bazel:missing_sdk"]))

nanobind_repository = repository_rule(
    implementation = _nanobind_impl,
    environ = ["NANOBIND_PATH", "PYTHON_INCLUDE_PATH"],
    local = True,
)
