"""`load`, `save` and `TensorFile` from Python, against NumPy and safetensors."""

import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors
import tensorbuf
from tensorbuf import TensorFile

GRID = np.arange(120_000, dtype=np.float32).reshape(60_000, 2)
EXTENSIONS = ["npy", "npz", "safetensors", "pb", "tensor"]
devices = pytest.mark.parametrize("device", ["cpu", "sim"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_equal(tensor, array):
    np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


@devices
@pytest.mark.parametrize("compress", [False, True])
def test_npz_files_are_numpys(device, compress):
    arrays = {"grid": GRID, "größe": np.int8([1, 2])}
    (np.savez_compressed if compress else np.savez)("theirs.npz", **arrays)
    file = TensorFile("theirs.npz")
    assert (file.names, file.metadata) == (list(arrays), {})
    assert (file.describe("grid").shape, file.describe("grid").dtype) == (GRID.shape, "float32")
    tensorbuf.save(
        "ours.npz", {name: file.load(name, device) for name in arrays}, compress=compress
    )
    for name, array in arrays.items():
        np.testing.assert_array_equal(np.load("ours.npz")[name], array, strict=True)
    assert bool(zipfile.ZipFile("ours.npz").getinfo("grid.npy").compress_type) == compress


def test_metadata_goes_both_ways():
    tensorbuf.save("a.safetensors", {"w": GRID}, metadata={"format": "pt", "é": ""})
    with safetensors.safe_open("a.safetensors", "np") as file:
        assert file.metadata() == TensorFile("a.safetensors").metadata == {"format": "pt", "é": ""}


def test_a_name_that_is_not_utf8_is_spelt_as_in_a_path():
    np.save("gr\udcf6\udcdfe.npy", GRID)
    file = TensorFile("gr\udcf6\udcdfe.npy")
    assert file.names == ["gr\udcf6\udcdfe"]
    assert_equal(file.load(file.names[0], "cpu"), GRID)


def test_what_a_format_cannot_hold_is_refused(folder):
    for path, tensors, options, says in [
        ("a.npz", GRID, {"metadata": {"a": "b"}}, "only a .safetensors"),
        ("a.npy", GRID, {"compress": True}, "only a .npz"),
        ("a.npz", {"a\0b": GRID}, {}, "no NUL"),
        ("a.npz", {"a" * 65_532: GRID}, {}, "65,531 bytes"),
    ]:
        with pytest.raises(tensorbuf.Error, match=says):
            tensorbuf.save(path, tensors, **options)
    assert list(folder.iterdir()) == []


@devices
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_rows_are_loaded_by_any_thread_in_any_order(device, save, order):
    save("a.npz", grid=GRID.copy(order), other=-GRID.copy(order), scalar=1)
    file = TensorFile("a.npz")
    ranges = [
        np.s_[50_000:50_010],
        np.s_[:3],
        np.s_[-2:],
        np.s_[9:2],
        np.s_[59_000:99_999],
        np.s_[:],
    ]

    def check(rows):
        assert_equal(file.load("grid", device, rows=rows), GRID[rows])
        assert_equal(file.load("other", device, rows=rows), -GRID[rows])

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(check, ranges))
    for name, rows, says in [("grid", np.s_[::2], "step"), ("scalar", np.s_[:], "no rows")]:
        with pytest.raises(tensorbuf.Error, match=says):
            file.load(name, rows=rows)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_header_is_never_taken_for_elements(folder, extension):
    path = folder / f"a.{extension}"
    tensorbuf.save(path, GRID)
    # A TensorProto has no signature, so it is known only by its name.
    for name in [path.name] + ([] if extension == "pb" else ["infer.voxels", "a.bin", "b.npy"]):
        path = path.rename(name)
        assert_equal(tensorbuf.load(path, "cpu"), GRID)
        assert_equal(tensorbuf.load(path, "cpu", dtype="float32", shape=(-1, 2)), GRID)
        for dtype, shape in [("float32", (-1,)), ("float32", (-1, 4)), ("int32", (-1, 2))]:
            with pytest.raises(tensorbuf.Error, match="was expected"):
                tensorbuf.load(path, "cpu", dtype=dtype, shape=shape)


def test_raw_elements_are_never_taken_for_a_header(folder):
    for words in [[0x33FF1101, 0x3F800000, 0], [2, 0, 0x7D7B], [0x04034B50] + [0] * 9]:
        for name in ["a.bin", "a.tensor", "a.dat"]:
            np.int32(words).tofile(name)
            assert tensorbuf.load(name, "cpu", dtype="int32", shape=[-1]).numpy().tolist() == words
    np.save("a.npy", GRID)
    contents = np.fromfile("a.npy", np.uint8)
    tensorbuf.save("a.bin", contents)
    assert_equal(tensorbuf.load("a.bin", "cpu", dtype="uint8", shape=contents.shape), contents)


@pytest.mark.parametrize("extension", ["npy", "safetensors"])
def test_a_damaged_header_is_not_read_as_elements(folder, extension):
    path = folder / f"grid.{extension}"
    tensorbuf.save(path, {"grid": GRID})
    for damaged in (path.read_bytes()[:32], bytes(32)):
        path.write_bytes(damaged)
        with pytest.raises(tensorbuf.Error):
            tensorbuf.load(path, "cpu", dtype="float32", shape=(-1, 2))
