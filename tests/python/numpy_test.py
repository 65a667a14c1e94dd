"""ml_dtypes, the arrays that DLPack refuses, and NumPy's spellings of dtypes and scales."""

import subprocess
import sys
import warnings

import ml_dtypes
import numpy as np
import pytest
import tensorbuf
from support import refused
from tensorbuf import Quantization, Runner, Tensor, from_dlpack

devices = pytest.mark.parametrize("device", ["cpu", "sim"])
IMAGE = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
RECORDS = np.array([(1, 2.5), (3, 4.5)], "u1,f4")
UNSHAREABLE = {
    "reversed channels": IMAGE[..., ::-1],
    "flipped": IMAGE[::-1, ::-2],
    "big-endian": IMAGE.astype(">f4"),
    "a record's field": RECORDS["f1"],
    "reversed bfloat16": IMAGE.astype(ml_dtypes.bfloat16)[::-1],
    "int4": np.int8([[-8, 7, 0], [-1, 2, 3]]).astype(ml_dtypes.int4).T,
    "a NumPy scalar": np.float16(1.5),
    "a bfloat16 scalar": ml_dtypes.bfloat16(1.5),
    "lists": [[1, 2], [3, 4]],
}


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats_are_shared_both_ways(name):
    array = IMAGE.astype(getattr(ml_dtypes, name))[:, ::2].T
    tensor = from_dlpack(array)
    assert tensor.dtype == name and tensor.dtype == array.dtype
    assert tensor.tolist() == array.astype(float).tolist()
    for back in (tensor.numpy(), np.asarray(tensor)):
        assert (back.dtype, back.strides) == (array.dtype, array.strides)
        assert back.ctypes.data == array.ctypes.data
    np.testing.assert_array_equal(tensor.to("sim").numpy(), array, strict=True)


@devices
@pytest.mark.parametrize(("name", "first"), [("int4", -8), ("uint4", 1)])
def test_four_bits_are_packed_and_unpacked(device, name, first):
    array = np.arange(first, first + 15).astype(getattr(ml_dtypes, name))
    with refused("unsupported", "copy=True"):
        from_dlpack(array)
    tensor = from_dlpack(array, copy=True).to(device).with_quantization(Quantization.affine(0.5))
    assert (tensor.dtype, tensor.nbytes) == (name, 8)
    np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


def test_an_ml_dtype_that_we_lack_is_named():
    with refused("invalid_argument", "float8_e4m3fnuz"):
        from_dlpack(np.zeros(2, ml_dtypes.float8_e4m3fnuz))


def test_only_numpy_of_a_narrow_float_needs_ml_dtypes():
    program = """
import sys; sys.modules["ml_dtypes"] = None
import numpy as np, tensorbuf
tensor = tensorbuf.from_dlpack(np.float32([1.5])).convert("bfloat16")
print(tensor, tensor.item())
tensor.numpy()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.endswith("[1.5]> 1.5\n")
    assert "BufferError: NumPy lacks bfloat16; install ml_dtypes, or convert()" in result.stderr


@devices
@pytest.mark.parametrize("array", UNSHAREABLE.values(), ids=UNSHAREABLE)
def test_every_call_that_copies_or_runs_takes_any_array(device, array, tmp_path):
    expected = np.asarray(array).astype(float)
    copy = from_dlpack(array, copy=True)
    filled, assigned = (Tensor(expected.shape, "float64", device) for _ in range(2))
    filled.copy_from(array)
    assigned[...] = array
    step = {"op": "convert", "inputs": ["x"], "outputs": ["y"], "fields": {"dtype": "float64"}}
    x = {"name": "x", "shape": copy.shape, "dtype": copy.dtype}
    ran = Runner({"inputs": [x], "ops": [step]}, device).run({"x": array})["y"]
    results = [copy, filled, assigned, ran]
    if copy.dtype != "int4":  # The format has no such dtype.
        tensorbuf.save(tmp_path / "x.safetensors", {"x": array})
        results.append(tensorbuf.load(tmp_path / "x.safetensors", device))
    for result in results:
        assert result.tolist() == expected.tolist()


def test_what_is_no_array_of_numbers_is_refused():
    tensor = Tensor([2], "float32", "cpu")
    for wrong in ("12", ["1", "2"], [None, 1], {1: 2}, [1j, 2j]):
        with pytest.raises(TypeError, match="an array is a Tensor"):
            tensor.copy_from(wrong)
    with refused("unsupported", "no dtype"):
        tensor.copy_from(np.zeros(2, np.complex64))


def test_a_requested_copy_shares_nothing():
    assert not np.shares_memory(from_dlpack(IMAGE, copy=True).numpy(), IMAGE)
    there = from_dlpack(IMAGE).to("sim")
    copy = from_dlpack(there, copy=True)
    assert (copy.device, copy.tolist()) == (there.device, IMAGE.tolist())
    assert copy.address != there.address


@devices
def test_numpys_functions_take_a_tensor_and_return_arrays(device):
    tensor = from_dlpack(IMAGE).to(device)
    for call in (
        np.transpose,
        np.flip,
        np.ravel,
        lambda x: np.moveaxis(x, 0, -1),
        lambda x: np.reshape(x, (6, 4)),
        lambda x: np.concatenate([x, IMAGE]),
        lambda x: np.mean(x, axis=1),
    ):
        assert type(call(tensor)) is np.ndarray
        np.testing.assert_array_equal(call(tensor), call(IMAGE), strict=True)


@pytest.mark.parametrize(("format", "stored"), [("rgb", "bgr"), ("bgr", "rgb")])
def test_a_frame_shares_reversed_channels(format, stored):
    image, out = np.zeros_like(IMAGE), np.empty((1, 2, 4, 3), np.uint8)
    frame = tensorbuf.Frame(format, image[..., ::-1])
    image[...] = IMAGE
    tensorbuf.preprocess(frame, from_dlpack(out).with_layout("NHWC"), order=format)
    assert (frame.format, out[0].tolist()) == (stored, IMAGE[..., ::-1].tolist())
    with refused("unsupported", "negative stride"):
        tensorbuf.Frame(format, image[::-1])


def test_a_dtype_is_a_string_that_equals_numpys():
    dtype = Tensor([1], "float32", "cpu").dtype
    for same in ("float32", np.float32, np.dtype("float32"), dtype):
        assert dtype == same and same == dtype and not dtype != same  # noqa: SIM202
    for other in ("f4", np.float64, np.dtype(">f4"), float, dict, None, 4):
        assert dtype != other and not dtype == other  # noqa: SIM201
    assert (repr(dtype), {"float32": 1}[dtype]) == ("'float32'", 1)
    assert np.empty(1, dtype).dtype == np.float32


def test_scales_may_be_spelt_as_a_model_spells_them():
    whole = Quantization.affine(0.5, 3)
    for scale in (np.float16(0.5), np.array(0.5), np.float32([0.5]), [0.5], np.full((1, 1), 0.5)):
        for point in (np.uint8(3), np.array(3, np.int8), np.uint8([3]), ml_dtypes.int4(3)):
            assert Quantization.affine(scale, point) == whole
    assert Quantization.affine(np.array(0.5), 3, axis=1) == whole
    assert Quantization.affine(0.5, None) == Quantization.affine(0.5, 0)
    assert Quantization.affine(np.float64([1, 2]), np.uint8(3), axis=0).zero_points == [3, 3]
    assert Quantization.affine(np.ones((1, 2, 1, 1)), axis=1).scales == [1, 1]
    with pytest.raises(TypeError, match="need an axis"):
        Quantization.affine([1, 2])
    with refused("invalid_argument", "zero_point 0.5 is not"):
        Quantization.affine(1, 0.5)
    with refused("invalid_argument", "scale is a number or a row"):
        Quantization.affine(np.ones((2, 2)), axis=0)


def test_normalising_into_plain_integers_by_accident_warns():
    pixels = from_dlpack(np.uint8([100, 128, 255]))
    with pytest.warns(UserWarning, match='uint8 cannot hold; pass dtype="float32"') as caught:
        assert pixels.convert(mean=124, stddev=58).tolist() == [0, 0, 2]
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert pixels.convert("uint8", mean=124, stddev=58).tolist() == [0, 0, 2]
        pixels.convert(mean=124, quantization=Quantization.affine(1, 128))
        pixels.convert("float32").convert(stddev=255)
        with pytest.raises(UserWarning):
            pixels.convert(stddev=255)
