"""Looks for the CUDA toolkit in CUDA_PATH, else in /usr/local/cuda."""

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
    found = ctx.path(nvcc).exists and ctx.path(root + "/include/cuda.h").exists
    if found:
        ctx.symlink(root + "/include", "include")
        ctx.symlink(root + "/lib64/libcudart_static.a", "libcudart_static.a")
    ctx.file("version.txt", ctx.execute([nvcc, "--version"]).stdout if found else "")
    ctx.file("BUILD", _BUILD)
    ctx.file("defs.bzl", "CUDA_ROOT = %r\nCUDA_FOUND = %r\nNEEDS_CUDA = %r\n" % (
        root,
        found,
        [] if found else ["@tensorbuf//tools/bazel:missing_sdk"],
    ))

cuda_toolkit = repository_rule(implementation = _toolkit_impl, environ = ["CUDA_PATH"], local = True)
