"""Holds copy_tensor_buffer to NumPy and ml_dtypes, over every value of the small dtypes."""

import ctypes
import itertools
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

INTEGERS = [f"{sign}int{bits}" for bits in (4, 8, 16, 32, 64) for sign in ("", "u")]
FLOATS = ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
PACKED = ["int4", "uint4"]

bridge = ctypes.CDLL("tests/core/convert/libnumpy_bridge.so")
bridge.copy.restype = ctypes.c_bool
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Overflow is the point.


class Side(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_char_p),
        ("layout", ctypes.c_char_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("scale", ctypes.c_float),
        ("zero_point", ctypes.c_int32),
        ("has_fix_point", ctypes.c_bool),
        ("fix_point", ctypes.c_int32),
    ]


def side(storage, dtype, layout, shape, scale=0, zero_point=0, fix_point=None):
    sizes = (ctypes.c_int64 * len(shape))(*shape)
    quantization = scale, zero_point, fix_point is not None, fix_point or 0
    return Side(storage.ctypes.data, dtype.encode(), layout.encode(), sizes, *quantization)


def copy(array, dtype, layouts=("N", "N"), before=(), after=(), mean=(), std=(), reverse=False):
    """ml_dtypes gives each 4-bit element a byte, so those are packed and unpacked here."""
    source = np.ascontiguousarray(array)
    if array.dtype.name in PACKED:
        halves = np.append(source.view(np.uint8) & 0xF, np.zeros(array.size % 2, np.uint8))
        source = halves[::2] | halves[1::2] << 4
    shape = [array.shape[layouts[0].index(letter)] for letter in layouts[1]]
    result = np.zeros(shape, dtype)
    assert bridge.copy(
        ctypes.byref(side(source, array.dtype.name, layouts[0], array.shape, **dict(before))),
        ctypes.byref(side(result, dtype, layouts[1], shape, **dict(after))),
        (ctypes.c_float * len(mean))(*mean),
        (ctypes.c_float * len(std))(*std),
        len(mean),
        ctypes.c_bool(reverse),
    )
    if dtype in PACKED:
        pairs = result.view(np.uint8).ravel()
        result = np.stack([pairs & 0xF, pairs >> 4], 1).ravel()[: result.size].view(dtype)
    return result.reshape(shape)


def values_of(dtype):
    """Every value of a small dtype. For a wide one, the small ones' ties and their neighbours."""
    size = np.dtype(dtype).itemsize
    if dtype == "bool":
        return np.tile([False, True], 100)
    if size <= 2:
        patterns = np.arange(16 if dtype in PACKED else 256**size, dtype=f"u{size}")
        return np.resize(patterns, max(patterns.size, 203)).view(dtype)
    random = np.random.default_rng(1).integers(256**size, size=20_000, dtype=f"u{size}")
    if dtype in INTEGERS:
        powers = np.ones(1, dtype) << np.arange(8 * size, dtype=dtype)
        shortened = random.view(dtype) >> np.resize(np.arange(8 * size, dtype=dtype), random.size)
        return np.concatenate([shortened, powers - 1, powers, powers + 1, ~powers])
    parts = [random.view(dtype), np.array([np.inf, -np.inf, np.nan, -0.0, 2.0**31, 2.0**63], dtype)]
    for small in ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16"]:
        exact = np.unique(values_of(small).astype(np.float64))
        ties = ((exact[1:] + exact[:-1]) / 2).astype(np.float32)
        neighbours = [np.nextafter(ties, np.float32(way)) for way in (-np.inf, np.inf)]
        parts += [part.astype(dtype) for part in (ties, *neighbours)]
    return np.concatenate(parts)


def exactly(array):
    wide = array if array.dtype.name in ("int64", "uint64") else array.astype(np.float64)
    return wide.astype(np.longdouble)


def saturated(whole, dtype):
    """NumPy wraps round, where tensorbuf saturates."""
    limits = ml_dtypes.iinfo(dtype)
    clipped = np.clip(whole.astype(np.longdouble), limits.min, np.longdouble(limits.max))
    clipped[np.isnan(clipped)] = 0
    return clipped.astype(np.uint64 if limits.min == 0 else np.int64).astype(dtype)


def assert_same(found, wanted):
    """Bit for bit, but for a NaN's payload, which ml_dtypes does not keep."""
    found, wanted = exactly(found), exactly(wanted)
    np.testing.assert_array_equal(found, wanted, strict=True)
    np.testing.assert_array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("source", DTYPES)
def test_casts(source):
    values = values_of(source)
    exact = exactly(values)
    for dtype in INTEGERS:
        assert_same(copy(values, dtype), saturated(np.trunc(exact), dtype))
    assert_same(copy(values, "bool"), exact != 0)
    for dtype in ["float32", "float64"]:
        assert_same(copy(values, dtype), exact.astype(dtype))
    assert_same(copy(values, "float16"), exact.astype(np.float64).astype(np.float16))

    # ml_dtypes goes through float32, and so rounds twice what that does not hold.
    single = exact.astype(np.float32)
    held = (single == exact) | np.isnan(single)
    for dtype in ["bfloat16", "float8_e5m2"]:
        assert_same(copy(values, dtype)[held], single[held].astype(dtype))
    # It overflows to NaN in e4m3fn, where ONNX and tensorbuf saturate.
    wanted = np.clip(single[held], -448, 448).astype("float8_e4m3fn")
    assert_same(copy(values, "float8_e4m3fn")[held], wanted)


@pytest.mark.parametrize("dtype", INTEGERS[:6])
def test_quantization(dtype):
    reals = np.concatenate([values_of("float16"), values_of("float32")[::7]], dtype=np.float32)
    integers = values_of(dtype)
    for scale, zero_point in [(np.float32(0.0577), 0), (np.float32(3), 5)]:
        affine = {"scale": scale, "zero_point": zero_point}
        steps = np.rint(np.nan_to_num(reals / scale))
        assert_same(copy(reals, dtype, after=affine), saturated(steps + zero_point, dtype))
        wanted = (integers.astype(np.float32) - zero_point) * scale
        assert_same(copy(integers, "float32", before=affine), wanted)
    for position in [-2, 0, 6]:
        fixed = {"fix_point": position}
        steps = np.floor(exactly(reals) * 2.0**position + 0.5)
        assert_same(copy(reals, dtype, after=fixed), saturated(steps, dtype))
        assert_same(copy(integers, "float32", before=fixed), exactly(integers) / 2.0**position)


@pytest.mark.parametrize("dtype", ["int4", "uint8", "float16", "float32", "int64"])
def test_permutations(dtype):
    array = np.random.default_rng(2).choice(values_of(dtype), (2, 3, 37, 70))
    for order in itertools.permutations(range(4)):
        layout = "".join("NCHW"[axis] for axis in order)
        assert_same(copy(array, dtype, ("NCHW", layout)), array.transpose(order))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_frame_large_enough_for_threads_and_streaming(reverse):
    frame = np.random.default_rng(3).integers(256, size=(1, 1080, 1920, 3), dtype=np.uint8)
    mean, std = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])
    wanted = ((frame[..., ::-1] if reverse else frame) - mean) * (1 / std)
    found = copy(frame, "float32", ("NHWC", "NCHW"), mean=mean, std=std, reverse=reverse)
    assert np.array_equal(found, wanted.transpose(0, 3, 1, 2))


def with_threads(setting, code):
    """Runs `code` in a new process, since the setting is read once."""
    prelude = "from numpy_test import *; large = np.arange(2**22, dtype=np.int32)\n"
    environment = os.environ | {"TBUF_THREADS": setting, "PYTHONPATH": os.path.dirname(__file__)}
    command = [sys.executable, "-B", "-c", prelude + code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)


def test_the_threads_are_as_many_as_set_and_start_again_after_fork():
    code = """
for generation in range(2):
    before = len(os.listdir("/proc/self/task"))
    assert np.array_equal(copy(large, "float32"), large)
    print(len(os.listdir("/proc/self/task")) - before, flush=True)
    if generation == 0 and os.fork() != 0:
        os.wait()
        break
"""
    assert with_threads(" 3 ", code).stdout.split() == ["2", "2"]


def test_a_bad_thread_count_is_named():
    assert "TBUF_THREADS is 'many'" in with_threads("many", "copy(large, 'float32')").stderr
