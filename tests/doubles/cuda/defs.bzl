"""Runs a test on the CUDA backend, with the double in place of NVIDIA's driver."""

load("@local_cuda//:defs.bzl", "NEEDS_CUDA")

def on_cuda_double(test_rule, name, machine = "", plugins = [], data = [], env = {}, tags = [], **kwargs):
    """Declares a `tbuf_test` or `tbuf_pytest` in which `cuda:0` and `cuda:1` open.

    `machine` may be "integrated" (one GPU, like a Jetson), "no_pools" or "no_gpu". Without the
    toolkit the test drops out.
    """
    test_rule(
        name = name,
        plugins = plugins + ["//backends/cuda:libtbuf_backend_cuda.so"],
        data = data + ["//tests/doubles/cuda:libcuda.so.1"],
        env = dict(env, CUDA_DOUBLE = machine, LD_LIBRARY_PATH = "tests/doubles/cuda"),
        tags = tags + ["no_emulator"],
        target_compatible_with = NEEDS_CUDA,
        **kwargs
    )
