"""Finds the oneDNN and OpenCV that copies race: those under $TBUF_PEERS_PATH, or else Debian's."""

_BUILD = """
cc_library(
    name = "peers",
    hdrs = glob(["include/**"], allow_empty = True),
    includes = ["include"],
    linkopts = {linkopts},
    target_compatible_with = {needs},
    visibility = ["//visibility:public"],
)
"""

def _copy_peers_impl(ctx):
    root = ctx.os.environ.get("TBUF_PEERS_PATH")
    linkopts = ["-ldnnl", "-lgomp", "-lopencv_core", "-lopencv_dnn"]
    if root:
        linkopts += ["-L%s/lib" % root, "-Wl,-rpath,%s/lib" % root]
    headers = {
        "oneapi": "%s/include/oneapi" % (root or "/usr"),
        "opencv2": root + "/include/opencv5/opencv2" if root else "/usr/include/opencv4/opencv2",
    }
    found = all([ctx.path(headers["oneapi"] + "/dnnl").exists, ctx.path(headers["opencv2"] + "/dnn.hpp").exists])
    for name, folder in headers.items() if found else []:
        ctx.symlink(folder, "include/" + name)
    ctx.file("BUILD", _BUILD.format(
        linkopts = linkopts,
        needs = [] if found else ["@tensorbuf//tools/bazel:missing_sdk"],
    ))

copy_peers_repository = repository_rule(implementation = _copy_peers_impl, environ = ["TBUF_PEERS_PATH"], local = True)
