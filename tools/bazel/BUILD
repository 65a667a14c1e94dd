package(default_visibility = ["//visibility:public"])

# No platform has this value, so a target that asks for it drops out of `//...`.
constraint_setting(name = "sdk")

constraint_value(
    name = "missing_sdk",
    constraint_setting = ":sdk",
)

# Set by this workspace's .bazelrc only: a newer compiler must not break those who depend on us.
config_setting(
    name = "warnings_are_errors",
    define_values = {"tbuf_warnings": "errors"},
)

config_setting(
    name = "optimised",
    values = {"compilation_mode": "opt"},
)

exports_files([
    "emulate.sh",
    "libtbuf.lds",
    "pytest.sh",
])
