"""Compiles a target's C++ sources as one file, so that the standard library is parsed only once.

That makes a build, and clang-tidy, about four times faster. In return, the files of one target may
not define the same name in their unnamed namespaces.
"""

JoinedInfo = provider("What a joined file includes.", fields = ["sources"])

def _joined_impl(ctx):
    out = ctx.actions.declare_file(ctx.label.name + ".cc")

    # From the repository's root, which is on the include path in any workspace.
    paths = [file.owner.package + "/" + file.owner.name for file in ctx.files.srcs]
    ctx.actions.write(out, "".join(['#include "%s"\n' % path.lstrip("/") for path in paths]))
    return [DefaultInfo(files = depset([out])), JoinedInfo(sources = ctx.files.srcs)]

_joined = rule(implementation = _joined_impl, attrs = {"srcs": attr.label_list(allow_files = True)})

def joined(name, attributes):
    """Returns a C++ rule's attributes, with its .cc files replaced by one that includes them all."""
    srcs = attributes.get("srcs", [])
    parts = [src for src in srcs if src.endswith(".cc")] if type(srcs) == "list" else []
    if len(parts) < 2:
        return attributes
    private = {"tags": ["manual"], "testonly": attributes.get("testonly"), "visibility": ["//visibility:private"]}
    _joined(name = name + "_joined", srcs = parts, **private)
    native.cc_library(name = name + "_parts", textual_hdrs = parts, **private)
    return dict(
        attributes,
        srcs = [name + "_joined"] + [src for src in srcs if src not in parts],
        deps = attributes.get("deps", []) + [name + "_parts"],
    )
