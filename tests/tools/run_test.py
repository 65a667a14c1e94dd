import json
import re
import resource
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

IMAGE = np.arange(24, dtype=np.uint8).reshape(2, 2, 2, 3)
PLANES = ((IMAGE - np.float32([1, 2, 3])) * np.float32(0.25)).transpose(0, 3, 1, 2)
FILES = ["--input", "image=image.npy", "--output", "planes=planes.npy"]


def step(source, target, **fields):
    return {"op": "convert", "inputs": [source], "outputs": [target], "fields": fields}


def pipeline(shape=(2, 2, 2, 3)):
    return {
        "inputs": [{"name": "image", "shape": shape, "dtype": "uint8", "layout": "NHWC"}],
        "ops": [
            step("image", "planes", dtype="float32", layout="NCHW", mean=[1, 2, 3], stddev=4),
            step("planes", "fixed", dtype="int8", fix_point=2),
        ],
        "outputs": ["planes", "fixed"],
    }


@pytest.fixture
def run(tbuf):
    np.save("image.npy", IMAGE)
    Path("p.json").write_text(json.dumps(pipeline()))
    return lambda *flags, **expected: tbuf("run", "p.json", *flags, **expected)


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("shape", [(2, 2, 2, 3), (5, 2, 2, 3), (-1, -1, 2, 3)])
def test_outputs_follow_the_batch_that_is_given(run, device, shape):
    Path("p.json").write_text(json.dumps(pipeline(shape)))
    assert run(*FILES, "--output", "fixed=fixed.bin", "--device", device) == ""
    assert np.array_equal(np.load("planes.npy"), PLANES)
    assert np.array_equal(np.fromfile("fixed.bin", np.int8), PLANES.ravel() * 4)


def test_raw_input_and_safetensors_both_ways(run):
    IMAGE.tofile("image.bin")
    safetensors.numpy.save_file({"image": IMAGE, "other": np.ones(1)}, "in.safetensors")
    for source in ["image.bin", "in.safetensors"]:
        run("--input", f"image={source}", "--output", "planes=o.safetensors", "fixed=o.safetensors")
        saved = safetensors.numpy.load_file("o.safetensors")
        assert np.array_equal(saved["planes"], PLANES)
        assert np.array_equal(saved["fixed"], PLANES * 4)


def test_names_and_paths_may_hold_an_equals_sign(run):
    Path("p.json").write_text(json.dumps(pipeline()).replace("planes", "a=b"))
    run("--input", "image=image.npy", "--output", "a=b=c=d.npy")
    assert np.array_equal(np.load("c=d.npy"), PLANES)


def test_flags_may_come_before_the_pipeline(run, tbuf):
    tbuf("run", *FILES, "p.json")
    assert np.array_equal(np.load("planes.npy"), PLANES)


def test_a_pipeline_as_windows_saves_it(run):
    text = json.dumps(pipeline(), indent="\t").replace("float32", " Float32 ")
    Path("p.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    run(*FILES)
    assert np.array_equal(np.load("planes.npy"), PLANES)
    Path("p.json").write_text(text, encoding="utf-16")
    run(*FILES, status=1, says=["p.json", "UTF-8"])


def test_statistics_count_staged_bytes_and_give_the_remedy(run):
    assert re.search("^bytes staged +0$", run(*FILES, "--stats"), re.MULTILINE)
    # What lies between two steps is in the device's own memory, where toy cannot convert.
    Path("p.json").write_text(json.dumps(pipeline() | {"outputs": ["fixed"]}))
    report = run(*FILES[:3], "fixed=fixed.npy", "--stats", "--device", "toy")
    rows = re.findall(r"^(?:image|planes|fixed) +(\d+) +0 *(.*)$", report, re.MULTILINE)
    assert len(rows) == 3 and all((staged != "0") == bool(remedy) for staged, remedy in rows)
    total = sum(int(staged) for staged, _ in rows)
    assert total > 0 and re.search(f"^bytes staged +{total}$", report, re.MULTILINE)


def test_statistics_that_cannot_be_printed_write_no_output(run):
    with open("/dev/full", "w") as full:
        run(*FILES, "--stats", stdout=full, status=1, says="standard output")


def test_more_outputs_than_files_may_be_open(run):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    run(*FILES, *[f"fixed={index}.npy" for index in range(100)], preexec_fn=limit)
    assert all(np.array_equal(np.load(f"{index}.npy"), PLANES * 4) for index in range(100))


def test_an_input_is_known_by_its_first_bytes(run):
    Path("image.npy").rename("infer.voxels")
    run("--input", "image=infer.voxels", *FILES[2:])
    assert np.array_equal(np.load("planes.npy"), PLANES)


@pytest.mark.parametrize(
    "flags, status, says",
    [
        (FILES[:2], 2, "--output"),
        (["--input", "image.npy", *FILES[2:]], 2, "NAME=FILE"),
        ([*FILES, *FILES[:2]], 2, "twice"),
        ([*FILES, "--set", "threads"], 2, "KEY=VALUE"),
        ([*FILES, "--set", "threads=1", "--set", "threads=2"], 2, "twice"),
        ([*FILES, "--set", "threads=1"], 2, "is for a model"),
        (["--input", "image=absent.npy", "--output", "planes=missing/x.npy"], 1, "cannot write"),
        (FILES[2:], 1, "--input image=FILE"),
        (["--input", "imgae=image.npy", *FILES[2:]], 1, ["'imgae'", "'image' uint8 [2, 2, 2, 3]"]),
        ([*FILES, "--output", "plane=x.npy"], 1, ["'plane'", "'planes' float32", "'fixed' int8"]),
        ([*FILES, "--output", "fixed=x.png"], 1, "names no format"),
        ([*FILES, "--output", "fixed=missing/x.npy"], 1, "No such file"),
        ([*FILES, "--output", "fixed=planes.npy"], 1, "2 tensors"),
    ],
)
def test_wrong_flags_write_no_output(run, flags, status, says):
    run(*flags, status=status, says=says)


@pytest.mark.parametrize(
    "array, says",
    [(IMAGE.astype(float), "float64"), (IMAGE[0], "[2, 2, 3]"), (IMAGE[[0, 1, 0]], "[3, 2, 2, 3]")],
)
def test_a_wrong_input_says_what_was_expected(run, array, says):
    np.save("image.npy", array)
    run(*FILES, status=1, says=["expected the input 'image' uint8 [2, 2, 2, 3] NHWC", says])


def test_a_model_needs_its_engine(tbuf):
    tbuf("run", "model.ONNX", *FILES, status=1, says="onnxruntime")
