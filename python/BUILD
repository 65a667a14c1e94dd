load("@tbuf_dlpack//:defs.bzl", "NEEDS_DLPACK")
load("//tools/bazel:defs.bzl", "tbuf_binary")
load("//tools/package:defs.bzl", "file_tree")

# What the wheel holds, as a folder for PYTHONPATH.
file_tree(
    name = "site",
    folders = {
        ":__init__.so": "tensorbuf",
        "tensorbuf/__init__.pyi": "tensorbuf",
        "tensorbuf/_display.py": "tensorbuf",
        "tensorbuf/_dtype.py": "tensorbuf",
        "tensorbuf/_futures.py": "tensorbuf",
        "tensorbuf/py.typed": "tensorbuf",
        "//:libtbuf.so.1": "tensorbuf/lib",
        "//tools/package:plugins": "tensorbuf/lib/tbuf",
    },
    visibility = [
        "//benchmarks:__subpackages__",
        "//examples:__subpackages__",
        "//tests:__subpackages__",
    ],
)

# The extension module is the package itself.
tbuf_binary(
    name = "__init__.so",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    additional_linker_inputs = ["//:libtbuf.so.1"],
    copts = ["-Os"],
    # As a dependency, the library would bring a search path that climbs out of the package.
    linkopts = [
        "$(location //:libtbuf.so.1)",
        "-Wl,-rpath,$$ORIGIN/lib",
        # A RUNPATH would hide the interpreter's own folder. Under conda, the system's older
        # libstdc++ would then load, and PyTorch could not be imported afterwards.
        "-Wl,--disable-new-dtags",
    ],
    linkshared = True,
    target_compatible_with = NEEDS_DLPACK,
    deps = [
        "//include:api",
        "@tbuf_dlpack//:dlpack",
        "@tbuf_nanobind//:nanobind",
    ],
)
