"""Runs clang-tidy on each C++ source as a cached action: `bazel build --config=tidy //...`."""

load(":compiler_flags.bzl", "compiler_flags")

def _check(ctx, source, context):
    stamp = ctx.actions.declare_file("%s.%s.tidy" % (ctx.label.name, source.short_path.replace("/", "_")))
    args = ctx.actions.args()
    args.add_all([stamp, "--quiet", "--config-file=" + ctx.file._config.path, source, "--"])
    ctx.actions.run_shell(
        command = 'stamp=$1; shift; clang-tidy-22 "$@" >"$stamp" 2>&1 || { cat "$stamp"; exit 1; }',
        arguments = [args, compiler_flags(ctx, source, context)],
        inputs = depset([source, ctx.file._config], transitive = [context.headers]),
        outputs = [stamp],
        mnemonic = "ClangTidy",
        progress_message = "Linting " + source.short_path,
        use_default_shell_env = True,
    )
    return stamp

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target or not hasattr(ctx.rule.attr, "copts"):
        return []
    context = target[CcInfo].compilation_context
    sources = [
        file
        for file in getattr(ctx.rule.files, "srcs", [])
        if file.extension in ("c", "cc") and (file.is_source or file.basename.endswith("_joined.cc"))
    ]
    return [OutputGroupInfo(clang_tidy = depset([_check(ctx, file, context) for file in sources]))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {"_config": attr.label(default = "//:.clang-tidy", allow_single_file = True)},
)
