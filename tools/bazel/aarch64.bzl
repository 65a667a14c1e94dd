"""Looks for Debian's aarch64 cross compiler, and declares a C++ toolchain for it."""

_BUILD = """
load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")

package(default_visibility = ["//visibility:public"])

filegroup(name = "no_files")

cc_toolchain_suite(name = "suite", toolchains = {{"aarch64": ":gcc"}})

cc_toolchain(
    name = "gcc",
    all_files = ":no_files",
    compiler_files = ":no_files",
    dwp_files = ":no_files",
    linker_files = ":no_files",
    objcopy_files = ":no_files",
    strip_files = ":no_files",
    toolchain_config = ":config",
)

cc_toolchain_config(
    name = "config",
    abi_libc_version = "local",
    abi_version = "local",
    compile_flags = ["-fstack-protector"],
    compiler = "gcc",
    cpu = "aarch64",
    cxx_builtin_include_directories = {include_folders},
    host_system_name = "local",
    link_flags = {link_flags},
    link_libs = ["-lstdc++", "-lm"],
    opt_compile_flags = ["-O2", "-DNDEBUG", "-ffunction-sections", "-fdata-sections"],
    opt_link_flags = ["-Wl,--gc-sections"],
    target_libc = "local",
    target_system_name = "aarch64-linux-gnu",
    tool_paths = {tool_paths},
    toolchain_identifier = "aarch64-linux-gnu",
    unfiltered_compile_flags = ["-fno-canonical-system-headers"],
)

toolchain(
    name = "toolchain",
    target_compatible_with = ["@platforms//cpu:aarch64", "@platforms//os:linux"],
    toolchain = ":gcc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)

platform(name = "linux", constraint_values = ["@platforms//cpu:aarch64", "@platforms//os:linux"])
"""

_TOOLS = ["ar", "cpp", "dwp", "gcc", "gcov", "ld", "llvm-cov", "nm", "objcopy", "objdump", "strip"]

def _aarch64_impl(ctx):
    gcc = ctx.which("aarch64-linux-gnu-gcc")
    libraries = ctx.os.environ.get("TBUF_AARCH64_LIBRARIES")
    if not gcc or not libraries:
        fail("--config=aarch64 needs a cross compiler and arm64 libraries. " +
             "tools/aarch64.sh fetches both, and then runs Bazel.")
    search = ctx.execute([gcc, "-E", "-xc++", "-v", "/dev/null"], environment = {"LC_ALL": "C"})
    folders = search.stderr.split("<...> search starts here:")[1].split("End of search list")[0]
    ctx.file("BUILD", _BUILD.format(
        include_folders = [str(ctx.path(line.strip())) for line in folders.strip().splitlines()],
        link_flags = ["-L" + libraries, "-Wl,-rpath-link," + libraries, "-Wl,-z,relro,-z,now"],
        tool_paths = {tool: str(gcc)[:-len("gcc")] + tool for tool in _TOOLS},
    ))

# Only --config=aarch64 names this repository, so no other build evaluates it.
aarch64_toolchain = repository_rule(
    implementation = _aarch64_impl,
    environ = ["TBUF_AARCH64_LIBRARIES"],
    local = True,
)
