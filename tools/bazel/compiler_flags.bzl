"""What a tool needs in order to parse a target's source outside the C++ rules."""

def compiler_flags(ctx, source, context):
    """The language, macros and include paths of an aspect's target, whose CcInfo has `context`."""
    args = ctx.actions.args()
    args.add("-std=c11" if source.extension == "c" else "-std=c++20")
    args.add_all([flag for flag in ctx.rule.attr.copts if flag.startswith(("-D", "-I", "-m", "-fno-access-control", "-Wno-invalid"))])
    args.add_all(context.defines, format_each = "-D%s")
    args.add_all(ctx.rule.attr.local_defines, format_each = "-D%s")
    args.add_all(context.includes, format_each = "-I%s")
    args.add_all(context.quote_includes, before_each = "-iquote")
    args.add_all(context.system_includes, before_each = "-isystem")
    return args
