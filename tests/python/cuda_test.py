"""CUDA memory, as other libraries see it. It runs on the driver's double, or on a GPU."""

import ctypes

import numpy as np
import pytest
from support import Producer
from tensorbuf import Device, Frame, Runner, Tensor, from_dlpack, preprocess, wrap_device

VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)
DRIVER = ctypes.CDLL("libcuda.so.1")


def driver(call, *arguments):
    assert getattr(DRIVER, call)(*arguments) == 0


@pytest.fixture
def tensor():
    """On the first GPU, whose context is current as in any CUDA program."""
    tensor = from_dlpack(VALUES).to("cuda:0")
    context = ctypes.c_void_p()
    driver("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    driver("cuCtxPushCurrent_v2", context)
    yield tensor
    driver("cuCtxPopCurrent_v2", ctypes.byref(context))
    driver("cuDevicePrimaryCtxRelease_v2", 0)


def test_the_array_interface_describes_the_memory(tensor):
    assert tensor.__cuda_array_interface__ == {
        "version": 3,
        "shape": (3, 4),
        "typestr": "<f4",
        "data": (tensor.address, False),
        "strides": None,
        "stream": None,
    }
    column = wrap_device(tensor.address + 4, [3], "float32", "cuda:0", strides=[4], owner=tensor)
    assert column.__cuda_array_interface__["strides"] == (16,)
    assert column.numpy().tolist() == [1, 5, 9]
    empty = Tensor([0], "bool", "cuda:0").__cuda_array_interface__
    assert (empty["data"], empty["typestr"]) == ((0, False), "|b1")
    assert not hasattr(tensor.convert("bfloat16"), "__cuda_array_interface__")
    assert not hasattr(tensor.to("cpu"), "__cuda_array_interface__")


@pytest.mark.parametrize("stream", [None, -1, 1, 2])
def test_dlpack_shares_it_on_any_stream(tensor, stream):
    assert tensor.__dlpack_device__() == (2, 0)
    back = from_dlpack(Producer(lambda **_: tensor.__dlpack__(stream=stream), (2, 0)))
    assert (back.device, back.address) == (Device("cuda:0"), tensor.address)
    np.testing.assert_array_equal(np.from_dlpack(back, device="cpu"), VALUES)


@pytest.mark.usefixtures("tensor")
@pytest.mark.parametrize("protocol", ["dlpack", "array interface"])
def test_a_consumer_may_drop_a_tensor_while_its_read_is_queued(protocol):
    stream = ctypes.c_void_p()
    driver("cuStreamCreate", ctypes.byref(stream), 1)
    seen = Tensor([3], "uint8", "cuda:0")
    for index in range(3):
        made = from_dlpack(np.uint8([index + 1])).to("cuda:0")
        if protocol == "dlpack":
            address, kept = made.address, made.__dlpack__(stream=stream.value)
        else:
            address, kept = made.__cuda_array_interface__["data"][0], made
        to, source = ctypes.c_uint64(seen.address + index), ctypes.c_uint64(address)
        driver("cuMemcpyAsync", to, source, ctypes.c_size_t(1), stream)
        del made, kept
    driver("cuStreamSynchronize", stream)
    driver("cuStreamDestroy_v2", stream)
    assert seen.numpy().tolist() == [1, 2, 3]


def test_stream_zero_is_ambiguous(tensor):
    with pytest.raises(ValueError, match="stream"):
        tensor.__dlpack__(stream=0)


def test_an_import_waits_for_what_the_producer_queued(tensor):
    late = from_dlpack(-VALUES).to("cuda:0")

    def export(stream, **options):
        to, source = ctypes.c_uint64(tensor.address), ctypes.c_uint64(late.address)
        driver("cuMemcpyAsync", to, source, ctypes.c_size_t(late.nbytes), ctypes.c_void_p(stream))
        return tensor.__dlpack__(stream=stream, **options)

    np.testing.assert_array_equal(from_dlpack(Producer(export, (2, 0))).numpy(), -VALUES)


def test_the_op_preprocess_stages_only_a_frame_that_is_on_the_host():
    pixels = np.random.default_rng(0).integers(0, 256, (2, 9, 48, 3), np.uint8)
    expected = np.empty((2, 3, 5, 7), np.float32)
    preprocess([Frame("rgb", item[:, :43]) for item in pixels], expected, stddev=255)
    whole = from_dlpack(pixels).to("cuda:0")
    pitched = wrap_device(whole.address, (2, 9, 43, 3), "uint8", "cuda:0", strides=whole.strides)

    fields = {"pixel_format": "rgb", "width": 7, "height": 5, "stddev": 255}
    pipeline = {
        "inputs": [{"name": "rgb", "shape": [2, 9, 43, 3], "dtype": "uint8"}],
        "ops": [{"op": "preprocess", "inputs": ["rgb"], "outputs": ["x"], "fields": fields}],
    }
    runner = Runner(pipeline, "cuda:0")
    for frames, staged in [(pitched, 0), (pixels[:, :, :43], 2 * 9 * 43 * 3)]:
        np.testing.assert_array_equal(runner.run({"rgb": frames})["x"].numpy(), expected)
        counted = runner.statistics()
        assert counted["bytes_staged"] == counted["tensors"]["rgb"]["bytes_staged"] == staged
