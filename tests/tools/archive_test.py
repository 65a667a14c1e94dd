"""Files of several tensors: .npz against NumPy, and whole files through `tbuf convert`."""

import io
import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

ARRAYS = {
    "weight": np.linspace(-2, 2, 60, dtype=np.float32).reshape(3, 4, 5),
    "positions": np.arange(7),
    "layer/größe.npy": np.array(0.5),
    "mask": np.array([True, False]),
    "empty": np.zeros((0, 3), np.int8),
}
METADATA = {"format": "pt", "nöte": 'two\n"lines"'}
CONTAINERS = ["npz", "safetensors"]


def write(path):
    if path.endswith(".npz"):
        np.savez_compressed(path, **ARRAYS)
    else:
        safetensors.numpy.save_file(ARRAYS, path, metadata=METADATA)
    return path


def assert_holds(path, expected):
    found = np.load(path) if path.endswith(".npz") else safetensors.numpy.load_file(path)
    assert set(found) == set(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


def metadata(path):
    with safetensors.safe_open(path, "np") as file:
        return file.metadata()


def methods(path):
    with zipfile.ZipFile(path) as archive:
        return {member.compress_type for member in archive.infolist()}


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_npz_both_ways(tbuf, monkeypatch, save, zip64):
    large = np.arange(300_000, dtype=np.int32).reshape(3, 200, 500)
    with monkeypatch.context() as patch:
        if zip64:
            # Every size and offset then takes the form that those past 4 GiB have.
            patch.setattr(zipfile, "ZIP64_LIMIT", 1)
        save("in.npz", **ARRAYS, fortran=large.T, swapped=large.astype(">i4"))
    assert (b"PK\6\6" in Path("in.npz").read_bytes()[-200:]) == zip64
    tbuf("convert", "in.npz", "out.npz", "--device", "sim")
    assert_holds("out.npz", ARRAYS | {"fortran": large.T, "swapped": large})
    assert list(np.load("out.npz")) == list(np.load("in.npz"))
    assert methods("out.npz") == methods("in.npz")


def test_compression_is_asked_for_and_the_same_tensors_give_the_same_file(tbuf):
    write("in.safetensors")
    tbuf("convert", "in.safetensors", "plain.npz")
    for name in ["a.npz", "b.npz"]:
        tbuf("convert", "in.safetensors", name, "--compress")
    assert (methods("plain.npz"), methods("a.npz")) == ({0}, {zipfile.ZIP_DEFLATED})
    assert Path("a.npz").read_bytes() == Path("b.npz").read_bytes()
    assert_holds("a.npz", ARRAYS)
    tbuf("convert", "a.npz", "a.safetensors", "--compress", status=2, says="named .npz")


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_archive_that_was_zipped_by_hand_or_appended_to(tbuf):
    class Pipe(io.BytesIO):
        """Sizes then follow the data, as streaming archivers write them."""

        def seek(self, *_):
            raise OSError

    with zipfile.ZipFile(pipe := Pipe(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = b"a comment"
        archive.writestr("run/", b"")
        archive.writestr("run/.DS_Store", b"\0\0\0\1Bud1")
        archive.writestr("run/a.npy", npy(np.int8([1])))
        archive.writestr("__MACOSX/run/._a.npy", b"\0\5\x16\7")
        archive.writestr("bare", npy(np.int8([2])))
        archive.writestr("run/a.npy", npy(np.int8([3])))
    Path("in.npz").write_bytes(pipe.getvalue())
    tbuf("convert", "in.npz", "out.npz")
    assert_holds("out.npz", {"run/a": np.int8([3]), "bare": np.int8([2])})


def test_a_member_that_is_not_numbers_hides_no_other_and_is_never_lost(tbuf):
    records = np.zeros(1, [("x", "f4")])
    np.savez("a.npz", labels=["cat"], w=np.ones(2), pickled={"a": 1}, records=records)
    with zipfile.ZipFile("a.npz", "a") as archive:
        archive.writestr("notes.txt", "hello")
    listed = json.loads(tbuf("inspect", "a.npz", "--json", status=1, says="'labels'"))
    assert [item.get("dtype") for item in listed] == [None, "float64", None, None, None]
    tbuf("convert", "a.npz", "w.npy", "--tensor", "w")
    assert np.load("w.npy").tolist() == [1, 1]
    tbuf("convert", "a.npz", "b.npz", status=1, says="'labels'")
    tbuf("convert", "a.npz", "a.npz", "--tensor", "w", status=1, says="'labels' is not lost")


@pytest.mark.parametrize("order", "CF")
def test_a_changed_byte_fails_the_checksum(tbuf, order):
    # More members than the reader keeps its place in.
    np.savez("a.npz", *[np.zeros((400, 400), np.int8, order)] * 20)
    damaged = bytearray(Path("a.npz").read_bytes())
    damaged[1000] = 1
    Path("a.npz").write_bytes(damaged)
    tbuf("convert", "a.npz", "b.npz", status=1, says=["'arr_0.npy' in 'a.npz'", "CRC"])


def test_a_size_that_the_archive_cannot_hold_is_refused(tbuf):
    archive = bytearray(Path(write("a.npz")).read_bytes())
    struct.pack_into("<I", archive, archive.index(b"PK\1\2") + 24, 2**31)
    Path("a.npz").write_bytes(archive)
    tbuf("inspect", "a.npz", status=1, says="too small for the 2147483648 bytes")


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("source", CONTAINERS)
@pytest.mark.parametrize("target", CONTAINERS)
def test_a_dtype_changes_the_tensors_of_its_own_kind(tbuf, device, source, target):
    source, target = write(f"in.{source}"), f"out.{target}"
    for dtype, kind in [("float16", "f"), ("int32", "i")]:
        tbuf("convert", source, target, "--dtype", dtype, "--device", device)
        changed = {name: a.astype(dtype) for name, a in ARRAYS.items() if a.dtype.kind == kind}
        assert_holds(target, ARRAYS | changed)


def test_metadata_is_kept_and_shown(tbuf):
    write("in.safetensors")
    for flags in [[], ["--tensor", "mask"]]:
        tbuf("convert", "in.safetensors", "out.safetensors", *flags)
        assert metadata("out.safetensors") == METADATA
    assert_holds("out.safetensors", {"mask": ARRAYS["mask"]})
    assert ["format", "'pt'"] in map(str.split, tbuf("inspect", "out.safetensors").splitlines())


def test_flags_for_one_tensor_need_its_name(tbuf):
    np.savez("a.npz", x=np.ones(2), y=np.ones(2))
    for flags in ["--std 2", "--layout C", "--dtype int8 --scale 1", "--dtype int8"]:
        tbuf("convert", "a.npz", "b.npz", *flags.split(), status=1, says="--tensor: 'x', 'y'")


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("prefix", ["", "./", "link-to-"])
def test_converting_one_tensor_in_place_keeps_the_rest(tbuf, container, prefix):
    path = write(f"f.{container}")
    Path(f"link-to-{path}").symlink_to(path)
    tbuf("convert", path, prefix + path, "--tensor", "weight", "--dtype", "float16")
    assert_holds(path, ARRAYS | {"weight": ARRAYS["weight"].astype(np.float16)})
    if container == "npz":
        assert list(np.load(path)) == list(ARRAYS) and methods(path) == {zipfile.ZIP_DEFLATED}
    else:
        assert metadata(path) == METADATA


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_run_that_writes_to_its_input_keeps_the_rest(tbuf, container):
    path = write(f"f.{container}")
    step = {"op": "convert", "inputs": ["positions"], "outputs": ["y"], "fields": {"dtype": "int8"}}
    inputs = [{"name": "positions", "shape": [-1], "dtype": "int64"}]
    Path("p.json").write_text(json.dumps({"inputs": inputs, "ops": [step]}))
    tbuf("run", "p.json", "--input", f"positions={path}", "--output", f"y={path}")
    assert_holds(path, ARRAYS | {"y": np.arange(7, dtype=np.int8)})
    assert container == "npz" or metadata(path) == METADATA
