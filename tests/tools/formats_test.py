"""The file formats, against what NumPy, ml_dtypes and safetensors really write and read."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

NUMPY_DTYPES = ["bool", "float16", "float32", "float64"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
]
SMALL_FLOATS = {"bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"}


def random_bits(dtype, shape):
    """Any bit pattern, so NaNs with payloads too."""
    dtype = np.dtype(getattr(ml_dtypes, dtype, dtype))
    size = int(np.prod(shape)) * dtype.itemsize
    limit = 2 if dtype.kind == "b" else 256
    return np.random.default_rng(1).integers(0, limit, size, np.uint8).view(dtype).reshape(shape)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("endian", "<>")
def test_npy_of_each_dtype_order_and_endianness(tbuf, dtype, order, endian):
    array = random_bits(dtype, (3, 5, 40))
    np.save("in.npy", array.astype(array.dtype.newbyteorder(endian), order=order))
    tbuf("convert", "in.npy", "out.npy", "--device", "sim")
    assert_same(np.load("out.npy"), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (0,), (7,), (0, 4), (2,) * 8])
def test_npy_of_each_version_and_rank(tbuf, version, shape):
    array = random_bits("int16", shape)
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    tbuf("convert", "in.npy", "out.npy")
    assert_same(np.load("out.npy"), array)
    assert (Path("out.npy").stat().st_size - array.nbytes) % 64 == 0


@pytest.mark.parametrize(
    "shape",
    [(300_001, 2), (2, 300_001), (3, 700, 5, 61), (1500, 1, 3, 130), (5, 3, 2, 7, 2, 3, 491)],
)
def test_fortran_order_over_several_tiles(tbuf, shape):
    array = random_bits("float64", shape)
    np.save("in.npy", np.asfortranarray(array))
    tbuf("convert", "in.npy", "out.npy")
    assert_same(np.load("out.npy"), array)


@pytest.mark.parametrize("dtype", [*SMALL_FLOATS, "int4", "uint4"])
@pytest.mark.parametrize("order", "CF")
def test_npy_of_ml_dtypes(tbuf, dtype, order):
    array = np.arange(15.0).reshape(3, 5) - (0 if dtype == "uint4" else 7)
    array = array.astype(getattr(ml_dtypes, dtype), order=order)
    np.save("in.npy", array)
    arguments = ["convert", "in.npy", "out.npy", "--dtype", "float32", "--device", "sim"]
    if dtype not in ("bfloat16", "float8_e5m2"):
        tbuf(*arguments, status=1, says="give their dtype")
        arguments += ["--input-dtype", dtype]
    tbuf(*arguments)
    assert_same(np.load("out.npy"), array.astype(np.float32))


def test_four_bit_tiles_that_meet_inside_a_byte(tbuf):
    array = (random_bits("uint8", (1025, 4099)) % 16).astype(ml_dtypes.uint4, order="F")
    np.save("in.npy", array)
    tbuf("convert", "in.npy", "out.npy", "--input-dtype", "uint4", "--dtype", "uint8")
    assert_same(np.load("out.npy"), array.astype(np.uint8))


def test_safetensors_both_ways(tbuf):
    arrays = {dtype: random_bits(dtype, (3, 50)) for dtype in [*NUMPY_DTYPES, *SMALL_FLOATS]}
    arrays |= {"scalar": np.array(2.5), "empty": np.zeros((0, 4)), 'é "\\\n': np.ones(1)}
    safetensors.numpy.save_file(arrays, "in.safetensors", metadata={"format": "np"})
    written = dict(safetensors.deserialize(Path("in.safetensors").read_bytes()))
    for name, array in arrays.items():
        tbuf("convert", "in.safetensors", "out.safetensors", "--tensor", name, "--device", "sim")
        [(found, entry)] = safetensors.deserialize(Path("out.safetensors").read_bytes())
        assert (found, entry) == (name, written[name])
        assert entry["data"] == array.tobytes()
    listed = json.loads(tbuf("inspect", "in.safetensors", "--json"))
    assert {item["name"]: item["dtype"] for item in listed} == {
        name: array.dtype.name for name, array in arrays.items()
    }


@pytest.mark.parametrize("dtype", SMALL_FLOATS)
def test_small_floats_mean_what_ml_dtypes_says(tbuf, dtype):
    array = np.linspace(-3, 3, 50, dtype=np.float32)
    np.save("in.npy", array)
    tbuf("convert", "in.npy", "out.safetensors", "--dtype", dtype, "--tensor", "w")
    [(name, entry)] = safetensors.deserialize(Path("out.safetensors").read_bytes())
    assert (name, entry["dtype"]) == ("w", SMALL_FLOATS[dtype])
    assert entry["data"] == array.astype(getattr(ml_dtypes, dtype)).tobytes()
    tbuf("convert", "in.npy", "out.npy", "--dtype", dtype, status=1, says=[dtype, ".safetensors"])


def test_a_chain_through_every_format(tbuf):
    array = random_bits("float16", (4, 3))
    array.tofile("a.bin")
    tbuf("convert", "a.bin", "b.tensor", "--shape", "-1,3", "--input-dtype", "float16")
    tbuf("convert", "b.tensor", "c.safetensors")
    tbuf("convert", "c.safetensors", "d.npy")
    tbuf("convert", "d.npy", "e.raw")
    assert_same(safetensors.numpy.load_file("c.safetensors")["b"], array)
    assert_same(np.fromfile("e.raw", np.float16), array.ravel())


@pytest.mark.parametrize("extension", ["npy", "npz", "safetensors", "tensor"])
def test_a_file_is_known_by_its_first_bytes(tbuf, extension):
    array = random_bits("float16", (4, 3))
    np.save("in.npy", array)
    tbuf("convert", "in.npy", f"a.{extension}")
    for name in ["infer.voxels", "no-extension", "a.bin"]:
        Path(name).write_bytes(Path(f"a.{extension}").read_bytes())
        tbuf("convert", name, "out.npy")
        assert_same(np.load("out.npy"), array)
