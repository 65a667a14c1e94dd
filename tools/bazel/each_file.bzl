"""Checks that each C++ source compiles by itself: `bazel build --config=each_file //...`.

A target's sources are built as one joined file, in which a source can lean unnoticed on the
includes of those before it. This only parses each one, as a cached action.
"""

load(":compiler_flags.bzl", "compiler_flags")
load(":joined.bzl", "JoinedInfo")

def _parse(ctx, source, context):
    stamp = ctx.actions.declare_file("%s.%s.parsed" % (ctx.label.name, source.short_path.replace("/", "_")))
    ctx.actions.run_shell(
        command = 'stamp=$1; shift; g++ -fsyntax-only -w "$@" && touch "$stamp"',
        arguments = [stamp.path, source.path, compiler_flags(ctx, source, context)],
        inputs = depset([source], transitive = [context.headers]),
        outputs = [stamp],
        mnemonic = "ParseAlone",
        progress_message = "Parsing %s by itself" % source.short_path,
        use_default_shell_env = True,
    )
    return stamp

def _each_file_impl(target, ctx):
    # A source that is not joined to others is compiled by itself anyway.
    parts = [dep for dep in getattr(ctx.rule.attr, "srcs", []) if JoinedInfo in dep]
    if CcInfo not in target or not parts:
        return []
    context = target[CcInfo].compilation_context
    stamps = [_parse(ctx, source, context) for source in parts[0][JoinedInfo].sources]
    return [OutputGroupInfo(each_file = depset(stamps))]

each_file = aspect(implementation = _each_file_impl)
