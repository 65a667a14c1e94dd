"""Stand-ins for the rule sets that Bazel downloads even for a plain C++ build."""

def _generated_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text, executable = False)

_generated = repository_rule(implementation = _generated_impl, attrs = {"files": attr.string_dict()})

def _stand_in(name, files):
    if not native.existing_rule(name):
        _generated(name = name, files = files)

def _native_rules(language, kinds):
    macros = ["def {0}(**kwargs):\n    native.{0}(**kwargs)\n".format(kind) for kind in kinds]
    return {language + "/BUILD": "", language + "/defs.bzl": "".join(macros)}

# buildifier: disable=unnamed-macro
def offline_rule_sets():
    """Declares each rule set that this Bazel wants and the workspace lacks."""
    major = int((native.bazel_version or "4").split(".")[0])  # Debian's build reports no version.
    _stand_in("rules_cc", _native_rules(
        "cc",
        ["cc_binary", "cc_import", "cc_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"],
    ))
    if major < 5:
        _stand_in("remote_coverage_tools", {"BUILD": "".join([
            'filegroup(name = "%s", visibility = ["//visibility:public"])\n' % tool
            for tool in ["coverage_report_generator", "lcov_merger"]
        ])})
    if major < 7:
        _stand_in("rules_java", _native_rules(
            "java",
            ["java_binary", "java_import", "java_runtime", "java_toolchain"],
        ))
    else:
        _stand_in("rules_python", _native_rules("python", ["py_binary", "py_library", "py_test"]))
        _stand_in("bazel_skylib", {
            "BUILD": "",
            "bzl_library.bzl": "def bzl_library(name, **_):\n    native.filegroup(name = name)\n",
        })
