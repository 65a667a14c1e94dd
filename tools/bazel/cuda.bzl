"""Looks for the CUDA toolkit in CUDA_PATH, else in /usr/local/cuda."""

# TBUF_CUDA_ARCHITECTURES replaces these. Machine code for 8.0 also runs on 8.6 and 8.9.
_ARCHITECTURES = "75 80 87 90"

_BUILD = """package(default_visibility = ["//visibility:public"])

cc_library(name = "headers", hdrs = glob(["include/*.h", "include/crt/*"]), includes = ["include"])

cc_library(
    name = "runtime",
    srcs = glob(["libcudart_static.a"]),
    linkopts = ["-ldl", "-lrt", "-pthread"],
    deps = [":headers"],
)

# An input of whatever nvcc builds, so that another toolkit builds it again.
filegroup(name = "version", srcs = ["version.txt"])
"""

def _toolkit_impl(ctx):
    root = ctx.os.environ.get("CUDA_PATH", "/usr/local/cuda")
    nvcc = root + "/bin/nvcc"

    # conda-forge's toolkit has its headers and libraries only in the folder for the processor.
    files = root
    if not ctx.path(root + "/include/cuda.h").exists and ctx.path(root + "/targets").exists:
        files = str(ctx.path(root + "/targets").readdir()[0])
    found = ctx.path(nvcc).exists and ctx.path(files + "/include/cuda.h").exists
    if found:
        ctx.symlink(files + "/include", "include")
        libraries = "/lib64" if ctx.path(files + "/lib64").exists else "/lib"
        ctx.symlink(files + libraries + "/libcudart_static.a", "libcudart_static.a")
    architectures = ctx.os.environ.get("TBUF_CUDA_ARCHITECTURES") or _ARCHITECTURES
    ctx.file("version.txt", ctx.execute([nvcc, "--version"]).stdout if found else "")
    ctx.file("BUILD", _BUILD)
    ctx.file("defs.bzl", "CUDA_ROOT = %r\nCUDA_FOUND = %r\nCUDA_ARCHITECTURES = %r\nNEEDS_CUDA = %r\n" % (
        root,
        found,
        [int(each) for each in architectures.split(" ") if each],
        [] if found else ["@tensorbuf//tools/bazel:missing_sdk"],
    ))

cuda_toolkit = repository_rule(
    implementation = _toolkit_impl,
    environ = ["CUDA_PATH", "TBUF_CUDA_ARCHITECTURES"],
    local = True,
)
