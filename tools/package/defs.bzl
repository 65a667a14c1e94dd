"""A rule that lays files out as they are installed."""

def _file_tree_impl(ctx):
    tree = ctx.actions.declare_directory(ctx.label.name)
    args = ctx.actions.args().add(tree.path)
    for target, folder in ctx.attr.folders.items():
        for file in target.files.to_list():
            args.add_all([file, folder])
    for file in ctx.files.in_place:
        args.add_all([file, (file.owner.package + "/" + file.owner.name).rpartition("/")[0]])
    links = "".join(['; ln -s %s "$tree/%s"' % (to, link) for link, to in ctx.attr.links.items()])
    ctx.actions.run_shell(
        command = """set -e; tree=$1; shift
            while [ $# -gt 0 ]; do mkdir -p "$tree/$2"; cp -L "$1" "$tree/$2"; shift 2; done""" + links,
        arguments = [args],
        inputs = ctx.files.folders + ctx.files.in_place,
        outputs = [tree],
        mnemonic = "FileTree",
    )
    return [DefaultInfo(files = depset([tree]), runfiles = ctx.runfiles([tree]))]

file_tree = rule(
    doc = "A directory of copies. `folders` says in which folder of it each target's files go.",
    implementation = _file_tree_impl,
    attrs = {
        "folders": attr.label_keyed_string_dict(allow_files = True),
        "in_place": attr.label_list(doc = "Files that keep their paths in the repository."),
        "links": attr.string_dict(doc = "The target of each symbolic link, by its path."),
    },
)
