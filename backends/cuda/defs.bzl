"""Compiles kernels for the GPU, and for the host on which the driver's double runs them."""

load("@local_cuda//:defs.bzl", "CUDA_ARCHITECTURES", "CUDA_ROOT", "NEEDS_CUDA")
load("//tools/bazel:defs.bzl", "tbuf_library")

def _virtual(architecture):
    """The kernels use nothing newer than 9.0, so later GPUs share its PTX, which nvcc makes once."""
    return "compute_%d" % min(architecture, 90)

def _nvcc_arguments(ctx):
    """The source and its flags, and the files that they name."""
    context = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]).compilation_context
    args = ctx.actions.args()
    args.add_all(["--x=cu", ctx.file.src])

    # A fused multiply-add rounds once, and the CPU's bits come from rounding twice.
    args.add_all(["-std=c++20", "--fmad=false", "--expt-relaxed-constexpr"])
    args.add_all(depset(transitive = [context.quote_includes, context.includes]), format_each = "-I%s")
    return args, depset([ctx.file.src] + ctx.files._toolkit, transitive = [context.headers])

_NVCC_ATTRIBUTES = {
    "deps": attr.label_list(providers = [CcInfo]),
    "src": attr.label(allow_single_file = [".cc"]),
    "_toolkit": attr.label(default = "@local_cuda//:version"),
}

def _fatbin_impl(ctx):
    out = ctx.actions.declare_file(ctx.label.name + ".c")
    args, inputs = _nvcc_arguments(ctx)
    args.add("-Xfatbin=-compress-all")
    args.add_all(["-gencode=arch=%s,code=sm_%d" % (_virtual(each), each) for each in CUDA_ARCHITECTURES])

    # A GPU that has no machine code compiles this PTX.
    args.add("-gencode=arch={0},code={0}".format(_virtual(max(CUDA_ARCHITECTURES))))
    ctx.actions.run_shell(
        command = """bin=$1 out=$2 symbol=$3; shift 3
            "$bin/nvcc" --fatbin -o "$out.fatbin" "$@" &&
            "$bin/bin2c" --const --type longlong --name "$symbol" "$out.fatbin" >"$out" &&
            rm "$out.fatbin" """,
        arguments = [CUDA_ROOT + "/bin", out.path, ctx.label.name, args],
        inputs = inputs,
        outputs = [out],
        env = {"PATH": "/usr/bin:/bin"},
        mnemonic = "Nvcc",
        progress_message = "Compiling %s for the GPU" % ctx.file.src.short_path,
    )
    return [DefaultInfo(files = depset([out]))]

_fatbin = rule(implementation = _fatbin_impl, attrs = _NVCC_ATTRIBUTES)

def _sm_90_impl(ctx):
    out = ctx.actions.declare_file(ctx.label.name + ".cubin")
    args, inputs = _nvcc_arguments(ctx)
    ctx.actions.run(
        executable = CUDA_ROOT + "/bin/nvcc",
        arguments = ["--cubin", "-arch=sm_90", "-o", out.path, args],
        inputs = inputs,
        outputs = [out],
        env = {"PATH": "/usr/bin:/bin"},
        mnemonic = "Nvcc",
    )
    return [DefaultInfo(files = depset([out]))]

_sm_90 = rule(implementation = _sm_90_impl, attrs = _NVCC_ATTRIBUTES)

def _built_once_impl(ctx):
    return [DefaultInfo(files = depset(ctx.files.src))]

# The tools' configuration is the same under every sanitizer, so they share one run of nvcc.
_built_once = rule(implementation = _built_once_impl, attrs = {"src": attr.label(cfg = "exec")})

def cuda_kernels(name, src, deps, visibility = None):
    """Kernels that are written against kernels/kernel.h.

    `:name` defines the array `name_fatbin`, and `:name_on_host` is for the driver's double.
    `:name_sm_90` is an H100's machine code alone, for nvdisasm.
    """
    _sm_90(name = name + "_sm_90", src = src, deps = deps, tags = ["manual"])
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
