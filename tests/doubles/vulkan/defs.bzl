"""Runs a test on the Vulkan backend, with Mesa's lavapipe as the driver."""

load("@tbuf_vulkan//:defs.bzl", "LAVAPIPE", "NEEDS_LAVAPIPE", "VALIDATION_ROOT")
load("//tools/bazel:defs.bzl", "plugin_path")

_ENV = {
    # Mesa complains where it cannot write its cache, as in Bazel's sandbox.
    "MESA_SHADER_CACHE_DISABLE": "true",
    # Mesa's own layer looks for a display.
    "NODEVICE_SELECT": "1",
    "TBUF_TEST_DEVICES": "vulkan:0",
    "VK_ICD_FILENAMES": LAVAPIPE,
    "VK_INSTANCE_LAYERS": "VK_LAYER_TBUF_double",
    "VK_LAYER_PATH": "tests/doubles/vulkan",
}

_VALIDATED = {
    # The layer needs a newer C++ library, and without that fails to load in silence.
    "LD_LIBRARY_PATH": VALIDATION_ROOT + "/lib",
    "TBUF_TEST_VULKAN_VALIDATES": "1",
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation:" + _ENV["VK_INSTANCE_LAYERS"],
    # Any message ends the process with SIGTRAP.
    "VK_KHRONOS_VALIDATION_DEBUG_ACTION": "VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK",
    "VK_KHRONOS_VALIDATION_REPORT_FLAGS": "error,warn,perf",
    "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
    "VK_LAYER_PATH": VALIDATION_ROOT + "/share/vulkan/explicit_layer.d:" + _ENV["VK_LAYER_PATH"],
}

def rerun(name, program, plugins, data, env, **kwargs):
    """A test that runs a program which another target has compiled."""
    native.sh_test(
        name = name,
        srcs = [program],
        data = data + plugins,
        env = dict(env, TBUF_PLUGIN_PATH = plugin_path(plugins)),
        **kwargs
    )

def on_lavapipe(test_rule, name, machine = "", plugins = [], data = [], env = {}, tags = [], **kwargs):
    """Declares a `tbuf_test`, `tbuf_pytest` or `rerun` in which `vulkan:0` opens.

    It runs under the validation layer, with its synchronisation checks, if $TBUF_VULKAN_LAYERS says
    where that is. machines.cc lists what `machine` may be. Without lavapipe the test drops out.
    """
    settings = dict(_ENV, VULKAN_DOUBLE = machine)
    settings.update(_VALIDATED if VALIDATION_ROOT else {})
    test_rule(
        name = name,
        plugins = plugins + ["//backends/vulkan:libtbuf_backend_vulkan.so"],
        data = data + ["//tests/doubles/vulkan:layer.json", "//tests/doubles/vulkan:liblayer.so"],
        env = dict(settings, **env),
        tags = tags + ["no_emulator", "no_sanitizer"],
        target_compatible_with = NEEDS_LAVAPIPE,
        **kwargs
    )
