"""Devices, tensors, converting copies and files, against NumPy."""

import ast
import gc
import weakref
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tensorbuf
from support import refused, releases_the_gil
from tensorbuf import Device, Quantization, Tensor, from_dlpack

devices = pytest.mark.parametrize("device", ["cpu", "sim"])
PIXELS = np.random.default_rng(1).integers(0, 256, (2, 5, 7, 3), np.uint8)


def test_the_stubs_name_all_that_is_public_and_no_more():
    def declared(node):
        names = {getattr(child, "name", "_") for child in node.body}
        return {name for name in names if not name.startswith("_")}

    def public(thing):
        return {name for name in vars(thing) if not name.startswith("_")}

    stubs = ast.parse(Path(tensorbuf.__file__).with_suffix(".pyi").read_text())
    assert declared(stubs) == public(tensorbuf)
    for node in stubs.body:
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            assert declared(node) == public(getattr(tensorbuf, node.name))


def test_devices_lists_plugins_and_says_why_one_is_unavailable():
    listed = tensorbuf.devices()
    assert {"cpu", "sim"} <= {device.backend for device in listed if device.available}
    assert "phys" in {device.backend for device in listed}
    assert all(device.available != bool(device.reason) for device in listed)


def test_a_device_is_a_value(monkeypatch):
    monkeypatch.setenv("TBUF_DEVICE", "sim")
    assert len({Device("sim"), Device(), Device(Device("sim")), Tensor([1], "int8").device}) == 1
    assert Device("sim") not in (Device("cpu"), "sim", None)
    assert eval(repr(Device("sim"))) == Device("sim")


def test_bad_arguments_name_their_cause():
    with refused("unavailable", "abacus"):
        Device("abacus")
    with refused("invalid_argument", "unknown dtype 'complex64'"):
        Tensor([1], np.complex64)
    with refused("invalid_argument", "unknown dtype '>f4'"):
        Tensor([1], np.dtype(">f4"))
    with refused("invalid_argument", "-2"):
        Tensor([-2], "int8")
    with refused("out_of_memory", "sim"):
        Tensor([1 << 50], "int8", "sim")
    with pytest.raises(TypeError, match="a Device or a URI, not int"):
        Tensor([1], "int8", 0)
    with pytest.raises(TypeError):
        Tensor([1], None)


@devices
def test_a_tensor_describes_itself(device):
    tensor = Tensor((2, 3), np.int16, device).with_layout("NC")
    assert (tensor.shape, tensor.strides, tensor.nbytes) == ((2, 3), (3, 1), 12)
    assert (tensor.dtype, tensor.layout, tensor.quantization) == ("int16", "NC", None)
    assert (tensor.device, tensor.read_only) == (Device(device), False)
    assert "int16 [2, 3] NC" in repr(tensor)

    quantised = tensor.with_quantization(Quantization.affine([0.5, 2], [1, 2], axis=0))
    found = quantised.quantization
    assert (found.scales, found.zero_points, found.axis) == ([0.5, 2], [1, 2], 0)
    assert quantised.address == tensor.address != 0
    assert quantised.with_quantization(None).quantization is None


def test_to_copies_only_if_it_must():
    array = PIXELS.copy()
    host = from_dlpack(array)
    assert host.to("cpu").address == array.ctypes.data
    assert host.to("cpu?pool=64M").address == array.ctypes.data
    assert host.to("cpu?shareable=1").address != array.ctypes.data
    there = host.to("sim")
    assert there.to("sim").address == there.to("sim?pool=64M").address == there.address
    array[:] = 0
    np.testing.assert_array_equal(there.numpy(), PIXELS)


@devices
def test_convert_permutes_and_normalises_to_the_bit(device):
    mean, stddev = np.float32([124, 116, 104]), np.float32([58, 57, 56])
    image = from_dlpack(PIXELS).with_layout("NHWC").to(device)
    result = image.convert(
        "float32", layout="NCHW", mean=mean, stddev=stddev, reverse_channels=True
    )
    assert (result.device, result.layout) == (Device(device), "NCHW")
    expected = (PIXELS[..., ::-1] - mean) * (1 / stddev)
    np.testing.assert_array_equal(result.numpy(), expected.transpose(0, 3, 1, 2), strict=True)


@pytest.mark.parametrize(
    ("quantization", "stored", "real"),
    [
        (Quantization.fix_point(1), [1, 0, 127, 0], [0.5, 0, 63.5, 0]),
        (Quantization.affine(0.5, 3), [3, 3, 127, 3], [0, 0, 62, 0]),
    ],
)
def test_convert_quantises_and_dequantises(quantization, stored, real):
    values = from_dlpack(np.float32([0.25, -0.25, 1e9, np.nan]))
    quantised = values.convert("int8", quantization=quantization, device="sim")
    assert quantised.quantization == quantization
    assert quantised.numpy().tolist() == stored
    assert quantised.convert("float32").numpy().tolist() == real


def test_convert_alone_makes_a_row_major_copy():
    copy = from_dlpack(PIXELS.T).convert().numpy()
    assert copy.flags.c_contiguous
    assert not np.shares_memory(copy, PIXELS)
    np.testing.assert_array_equal(copy, PIXELS.T)


def test_copy_from_fills_a_slice_of_an_array():
    array = np.zeros((2, 4), np.float32)
    from_dlpack(array[:, ::2]).copy_from(np.uint8([[3, 5], [7, 9]]), mean=1, stddev=2.0)
    assert array.tolist() == [[1, 0, 2, 0], [3, 0, 4, 0]]


def test_a_refused_copy_changes_nothing():
    array = np.ones((2, 3), np.float32)
    with refused("invalid_argument", r"\[2, 4\]"):
        from_dlpack(array).copy_from(np.zeros((2, 4)))
    with refused("invalid_argument", "layout"):
        from_dlpack(array).convert(layout="CN")
    array.flags.writeable = False
    with refused("invalid_argument", "read-only"):
        from_dlpack(array).copy_from(np.zeros((2, 3)))
    assert array.all()


@devices
def test_wrap_device_reaches_the_memory_at_an_address(device):
    whole = from_dlpack(np.arange(8, dtype=np.int32)).to(device)
    odd = tensorbuf.wrap_device(whole.address + 4, [4], "int32", device, strides=[2])
    assert odd.numpy().tolist() == [1, 3, 5, 7]
    odd.copy_from(np.zeros(4))
    assert whole.numpy().tolist() == [0, 0, 2, 0, 4, 0, 6, 0]


def test_wrap_device_holds_its_owner_for_as_long_as_the_memory_is_used():
    array = np.arange(4.0)
    owner = weakref.ref(array)
    with refused("invalid_argument", "null"):
        tensorbuf.wrap_device(0, [4], "float64", "cpu", owner=array)
    tensor = tensorbuf.wrap_device(array.ctypes.data, [4], "float64", "cpu", owner=array)
    view = np.from_dlpack(tensor)
    del array, tensor
    gc.collect()
    assert owner() is not None
    assert view.tolist() == [0, 1, 2, 3]
    del view
    assert owner() is None


def test_sim_reports_a_read_of_what_nothing_wrote():
    with refused("hazard", "sim"):
        Tensor([64], "float32", "sim").convert("int8").numpy()


@devices
def test_npy_files_are_numpys(device, tmp_path):
    np.save(tmp_path / "theirs.npy", PIXELS)
    loaded = tensorbuf.load(tmp_path / "theirs.npy", device)
    assert loaded.device == Device(device)
    tensorbuf.save(str(tmp_path / "ours é.npy"), loaded)
    np.testing.assert_array_equal(np.load(tmp_path / "ours é.npy"), PIXELS, strict=True)


def test_safetensors_files_hold_several_by_name(tmp_path):
    path = tmp_path / "all.safetensors"
    tensorbuf.save(path, {"pixels": PIXELS.T, "größe": from_dlpack(np.float32([2])).to("sim")})
    theirs = safetensors.numpy.load_file(path)
    np.testing.assert_array_equal(theirs["pixels"], PIXELS.T)
    assert tensorbuf.load(path, "cpu", name="größe").numpy() == theirs["größe"] == 2
    with refused("invalid_argument", "pixels"):
        tensorbuf.load(path, "cpu")


def test_raw_files_take_a_dtype_and_a_shape(tmp_path):
    PIXELS.tofile(tmp_path / "pixels.bin")
    loaded = tensorbuf.load(tmp_path / "pixels.bin", "cpu", dtype="uint8", shape=(-1, 5, 7, 3))
    np.testing.assert_array_equal(loaded, PIXELS)


def test_a_refused_save_leaves_no_file(tmp_path):
    with refused("invalid_argument", "two.npy"):
        tensorbuf.save(tmp_path / "two.npy", {"a": PIXELS, "b": PIXELS})
    with refused("invalid_argument", "no tensors"):
        tensorbuf.save(tmp_path / "none.safetensors", {})
    with pytest.raises(TypeError, match="name is a str, not int"):
        tensorbuf.save(tmp_path / "one.safetensors", {1: PIXELS})
    with refused("io", "missing"):
        tensorbuf.load(tmp_path / "missing\udcff.npy")
    assert list(tmp_path.iterdir()) == []


def test_long_calls_release_the_gil(tmp_path):
    host = from_dlpack(np.ones(1 << 20, np.float32))
    other, sim, path = host.convert(), Device("sim"), str(tmp_path / "large.npy")
    there = host.to(sim)
    assert not releases_the_gil(lambda: host.shape)
    assert releases_the_gil(lambda: host.to(sim))
    assert releases_the_gil(lambda: host.convert("float16"))
    assert releases_the_gil(lambda: other.copy_from(host))
    assert releases_the_gil(there.numpy)
    assert releases_the_gil(lambda: tensorbuf.save(path, host))
    assert releases_the_gil(lambda: tensorbuf.load(path, sim))
