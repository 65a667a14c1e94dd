"""DLPack and the buffer protocol, against NumPy."""

import ctypes
import hashlib
import io
import subprocess
import sys
import weakref

import numpy as np
import pytest
from support import Producer, refused
from tensorbuf import Device, Tensor, from_dlpack

DTYPES = ["bool", "float16", "float32", "float64"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
BLOCK = np.arange(24.0).reshape(2, 3, 4)
VIEWS = {
    "whole": BLOCK,
    "transposed": BLOCK.transpose(2, 0, 1),
    "sliced": BLOCK[1:, ::2, 1:],
    "broadcast": np.broadcast_to(BLOCK[0, 0], (5, 4)),
    "rank 0": BLOCK[1, 1, 1, ...],
    "empty": BLOCK[:, :0],
}
EXPORTS = [np.from_dlpack, np.asarray, Tensor.numpy, lambda tensor: np.asarray(memoryview(tensor))]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("export", EXPORTS)
def test_every_dtype_of_numpy_goes_both_ways(export, dtype):
    array = np.arange(6).astype(dtype)
    tensor = from_dlpack(array)
    assert tensor.dtype == dtype
    np.testing.assert_array_equal(export(tensor), array, strict=True)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("export", EXPORTS)
def test_views_are_shared_as_they_are(export, view):
    back = export(from_dlpack(view))
    np.testing.assert_array_equal(back, view, strict=True)
    assert view.size == 0 or back.ctypes.data == view.ctypes.data
    assert back.flags.writeable == view.flags.writeable


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_go_through_a_device(view):
    np.testing.assert_array_equal(from_dlpack(view).to("sim").numpy(), view, strict=True)


@pytest.mark.parametrize(
    "export", [*EXPORTS, Tensor.__dlpack__, lambda tensor: tensor.__dlpack__(max_version=(1, 0))]
)
def test_memory_lives_as_long_as_its_last_user(export):
    array = np.arange(3)
    alive = weakref.ref(array)
    user = export(from_dlpack(array))
    del array
    assert alive() is not None
    del user
    assert alive() is None


def test_a_refused_array_is_released():
    array = np.zeros(3, np.complex64)
    count = sys.getrefcount(array)
    with refused("unsupported", "no dtype"):
        from_dlpack(array)
    assert sys.getrefcount(array) == count
    with refused("unsupported", "negative stride"):
        from_dlpack(BLOCK[::-1])
    with pytest.raises(TypeError, match="__dlpack__.*not list"):
        from_dlpack([1, 2])


def test_legacy_producers_and_consumers():
    tensor = from_dlpack(Producer(lambda stream=None: BLOCK.__dlpack__()))
    assert '"dltensor"' in repr(tensor.__dlpack__())
    assert '"dltensor"' in repr(tensor.__dlpack__(max_version=(0, 8)))
    back = np.from_dlpack(Producer(lambda stream=None: tensor.__dlpack__()))
    assert back.ctypes.data == BLOCK.ctypes.data


def test_a_capsule_is_consumed_once():
    capsule = BLOCK.__dlpack__(max_version=(1, 0))
    producer = Producer(lambda **_: capsule)
    from_dlpack(producer)
    with pytest.raises(TypeError, match="unused DLPack capsule"):
        from_dlpack(producer)


def test_read_only_memory_is_never_handed_out_as_writable():
    tensor = from_dlpack(np.frombuffer(b"abcd", np.uint8))
    assert tensor.read_only
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()
    with pytest.raises(TypeError, match="read-write"):
        io.BytesIO(b"wxyz").readinto(tensor)
    assert np.from_dlpack(tensor, copy=True).flags.writeable
    assert bytes(tensor) == b"abcd"


@pytest.mark.parametrize("copy", [False, True])
def test_a_copy_is_made_and_flagged_on_request(copy):
    capsule = from_dlpack(BLOCK).__dlpack__(max_version=(1, 0), copy=copy)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, b"dltensor_versioned")
    *_, flags, data = (ctypes.c_uint64 * 5).from_address(pointer)
    assert (flags, data != BLOCK.ctypes.data) == (2 if copy else 0, copy)


def test_a_devices_memory_reaches_numpy_only_as_a_copy():
    tensor = from_dlpack(BLOCK).to("sim")
    np.testing.assert_array_equal(np.from_dlpack(tensor, device="cpu"), BLOCK)
    np.testing.assert_array_equal(np.asarray(tensor, np.int8), BLOCK.astype(np.int8), strict=True)
    with pytest.raises(BufferError, match="takes a copy"):
        np.from_dlpack(tensor, device="cpu", copy=False)
    with pytest.raises(ValueError, match="needs a copy"):
        np.asarray(tensor, copy=False)
    with pytest.raises(BufferError, match=r"is on sim.*numpy\(\)"):
        memoryview(tensor)
    assert not hasattr(tensor, "__cuda_array_interface__")


def test_memory_that_dlpack_cannot_place_needs_its_device():
    tensor = from_dlpack(BLOCK).to("sim")
    assert tensor.__dlpack_device__() == (12, 0)
    producer = Producer(tensor.__dlpack__, tensor.__dlpack_device__())
    with refused("unsupported", "say which device"):
        from_dlpack(producer)
    back = from_dlpack(producer, device="sim")
    assert (back.device, back.address) == (Device("sim"), tensor.address)


def test_impossible_requests_are_refused():
    with pytest.raises(ValueError, match="stream"):
        from_dlpack(BLOCK).__dlpack__(stream=1)
    with pytest.raises(BufferError, match=r"to\(\)"):
        from_dlpack(BLOCK).__dlpack__(dl_device=(2, 0))
    with pytest.raises(BufferError, match=r"bfloat16.*convert\(\)"):
        memoryview(from_dlpack(BLOCK).convert("bfloat16"))


def test_consumers_of_plain_bytes_get_only_row_major_memory():
    assert hashlib.sha256(from_dlpack(BLOCK)).digest() == hashlib.sha256(BLOCK).digest()
    with pytest.raises(BufferError, match="not contiguous"):
        hashlib.sha256(from_dlpack(BLOCK.T))
    tensor = Tensor([2], "uint8", "cpu")
    io.BytesIO(b"\x01\x02").readinto(tensor)
    assert tensor.numpy().tolist() == [1, 2]


def test_the_interpreter_ends_quietly_with_memory_still_shared():
    program = """
import ctypes, numpy as np, tensorbuf
array = np.ones(4)
cycle = [np.from_dlpack(tensorbuf.from_dlpack(array)), tensorbuf.from_dlpack(array).__dlpack__()]
cycle += [cycle, tensorbuf.wrap_device(array.ctypes.data, [4], "float64", "cpu", owner=cycle)]
ctypes.pythonapi.Py_IncRef(ctypes.py_object(tensorbuf.Tensor([4], "int8", "sim")))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
