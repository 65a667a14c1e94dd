"""Finds Vulkan's headers, the shader compiler and Vulkan Memory Allocator, and what tests run on.

They are looked for under $VULKAN_SDK and in the system, and the allocator also under $VMA_PATH and
where tools/lib/packages.sh puts it.
"""

_BUILD = """
package(default_visibility = ["//visibility:public"])

exports_files(["glslang"])

cc_library(
    name = "headers",
    hdrs = glob(["include/**/*.h"], allow_empty = True),
    includes = ["include"],
    target_compatible_with = {needs},
)

# The allocator's implementation. It is given every function that it calls.
cc_library(
    name = "allocator",
    srcs = ["allocator.cc"],
    hdrs = glob(["allocator/*.h"], allow_empty = True),
    copts = ["-std=c++20", "-O1", "-fvisibility=hidden", "-w"],
    defines = ["VMA_STATIC_VULKAN_FUNCTIONS=0", "VMA_STATS_STRING_ENABLED=0"],
    includes = ["allocator"],
    linkstatic = True,
    deps = [":headers"],
)
"""

def _first(ctx, roots, names):
    paths = [root + "/" + name for root in roots if root for name in names]
    found = [path for path in paths if ctx.path(path).exists]
    return found[0] if found else ""

def _vulkan_impl(ctx):
    environ = ctx.os.environ
    roots = [environ.get("VULKAN_SDK"), "/usr/local", "/usr"]
    header = _first(ctx, roots, ["include/vulkan/vulkan_core.h"])
    compiler = _first(ctx, roots, ["bin/glslangValidator"])
    user_cache = environ.get("XDG_CACHE_HOME") or environ.get("HOME", "/root") + "/.cache"
    fetched = (environ.get("TBUF_CACHE") or user_cache + "/tensorbuf") + "/vma/usr"
    allocator = _first(ctx, [environ.get("VMA_PATH"), fetched] + roots, ["include/vk_mem_alloc.h", "include/vma/vk_mem_alloc.h"])

    # Headers from before 2021, and an allocator before version 3, count as missing.
    found = (bool(header and compiler and allocator) and
             "VK_API_VERSION_MAJOR" in ctx.read(header) and
             "vmaCreateBufferWithAlignment" in ctx.read(allocator))
    if found:
        for folder in ["vulkan", "vk_video"]:
            path = ctx.path(header).dirname.dirname.get_child(folder)
            if path.exists:
                ctx.symlink(path, "include/" + folder)
        ctx.symlink(allocator, "allocator/vk_mem_alloc.h")
        ctx.symlink(compiler, "glslang")
    else:
        ctx.file("glslang", "")
    ctx.file("allocator.cc", "#define VMA_IMPLEMENTATION\n#include <vk_mem_alloc.h>\n")

    missing = ["@tensorbuf//tools/bazel:missing_sdk"]
    needs = [] if found else missing
    lavapipe = _first(ctx, ["/usr/share/vulkan/icd.d"], ["lvp_icd.json", "lvp_icd.x86_64.json", "lvp_icd.aarch64.json"])
    ctx.file("BUILD", _BUILD.format(needs = needs))
    ctx.file("defs.bzl", "".join(["%s = %r\n" % each for each in [
        ("VULKAN_FOUND", found),
        ("NEEDS_VULKAN", needs),
        ("LAVAPIPE", lavapipe),
        ("NEEDS_LAVAPIPE", needs if lavapipe else missing),
        ("VALIDATION_ROOT", environ.get("TBUF_VULKAN_LAYERS", "")),
    ]]))

vulkan_repository = repository_rule(
    implementation = _vulkan_impl,
    environ = ["HOME", "TBUF_CACHE", "TBUF_VULKAN_LAYERS", "VMA_PATH", "VULKAN_SDK", "XDG_CACHE_HOME"],
    local = True,
)
