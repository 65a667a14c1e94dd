"""Compiles kernels for the GPU, and for the host on which the driver's double runs them."""

load("@local_cuda//:defs.bzl", "CUDA_ARCHITECTURES", "CUDA_ROOT", "NEEDS_CUDA")
load("//tools/bazel:defs.bzl", "tbuf_library")

def _virtual(architecture):
    """The kernels use nothing newer than 9.0, so later GPUs share its PTX, which nvcc makes once."""
    return "compute_%d" % min(architecture, 90)

def _fatbin_impl(ctx):
    out = ctx.actions.declare_file(ctx.label.name + ".c")
    context = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]).compilation_context
    args = ctx.actions.args()
    args.add_all([CUDA_ROOT + "/bin", out, ctx.label.name, "--x=cu", ctx.file.src])

    # A fused multiply-add rounds once, and the CPU's bits come from rounding twice.
    args.add_all(["-std=c++20", "--fmad=false", "--expt-relaxed-constexpr", "-Xfatbin=-compress-all"])
    args.add_all(depset(transitive = [context.quote_includes, context.includes]), format_each = "-I%s")
    args.add_all(["-gencode=arch=%s,code=sm_%d" % (_virtual(each), each) for each in CUDA_ARCHITECTURES])

    # A GPU that has no machine code compiles this PTX.
    args.add("-gencode=arch={0},code={0}".format(_virtual(max(CUDA_ARCHITECTURES))))
    ctx.actions.run_shell(
        command = """bin=$1 out=$2 symbol=$3; shift 3
            "$bin/nvcc" --fatbin -o "$out.fatbin" "$@" &&
            "$bin/bin2c" --const --type longlong --name "$symbol" "$out.fatbin" >"$out" &&
            rm "$out.fatbin" """,
        arguments = [args],
        inputs = depset([ctx.file.src] + ctx.files._toolkit, transitive = [context.headers]),
        outputs = [out],
        env = {"PATH": "/usr/bin:/bin"},
        mnemonic = "Nvcc",
        progress_message = "Compiling %s for the GPU" % ctx.file.src.short_path,
    )
    return [DefaultInfo(files = depset([out]))]

_fatbin = rule(implementation = _fatbin_impl, attrs = {
    "deps": attr.label_list(providers = [CcInfo]),
    "src": attr.label(allow_single_file = [".cc"]),
    "_toolkit": attr.label(default = "@local_cuda//:version"),
})

def _built_once_impl(ctx):
    return [DefaultInfo(files = depset(ctx.files.src))]

# The tools' configuration is the same under every sanitizer, so they share one run of nvcc.
_built_once = rule(implementation = _built_once_impl, attrs = {"src": attr.label(cfg = "exec")})

def cuda_kernels(name, src, deps, visibility = None):
    """Kernels that are written against kernels/kernel.h.

    `:name` defines the array `name_fatbin`, and `:name_on_host` is for the driver's double.
    """
    _fatbin(name = name + "_fatbin", src = src, deps = deps, tags = ["manual"])
    _built_once(name = name + "_source", src = name + "_fatbin", target_compatible_with = NEEDS_CUDA)
    native.cc_library(
        name = name,
        srcs = [name + "_source"],
        copts = ["-fvisibility=hidden"],
        linkstatic = True,
        visibility = visibility,
    )
    tbuf_library(
        name = name + "_on_host",
        testonly = True,
        srcs = [src],
        deps = deps,
        alwayslink = True,
        target_compatible_with = NEEDS_CUDA,
        visibility = ["//tests:__subpackages__"],
    )
