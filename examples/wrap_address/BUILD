load("//tools/bazel:defs.bzl", "tbuf_binary")

tbuf_binary(
    name = "wrap_address",
    srcs = ["wrap_address.cc"],
    deps = ["//:tbuf"],
)

# It exits with 1 if it reads the wrong values.
[sh_test(
    name = "on_" + device,
    srcs = [":wrap_address"],
    env = {"TBUF_DEVICE": device},
) for device in [
    "cpu",
    "sim",
]]
