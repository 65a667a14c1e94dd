import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import refused, releases_the_gil
from tensorbuf import Device, Quantization, Runner, Tensor, from_dlpack

PIPELINE = {
    "inputs": [
        {"name": "a", "shape": [-1, 3], "dtype": "uint8", "layout": "NC"},
        {"name": "b", "shape": [2], "dtype": "float32"},
    ],
    "ops": [
        {"op": "convert", "inputs": ["a"], "outputs": ["x"], "fields": {"dtype": "float32"}},
        {
            "op": "convert",
            "inputs": ["b"],
            "outputs": ["y"],
            "fields": {"dtype": "int8", "fix_point": 2},
        },
    ],
    "outputs": ["x", "y"],
}
A = np.uint8([[1, 2, 3], [4, 5, 6]])
B = np.float32([0.5, -1])


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_each_job_has_results_of_its_own(device):
    runner = Runner(PIPELINE, device)
    first = runner.run({"b": B, "a": A})
    second = runner.run({"a": A[1:], "b": from_dlpack(-B).to(device)})
    assert runner.device == first["x"].device == Device(device)
    del runner
    assert list(first) == ["x", "y"]
    assert [first["x"].numpy().tolist(), second["x"].numpy().tolist()] == [A.tolist(), [[4, 5, 6]]]
    assert [first["y"].numpy().tolist(), second["y"].numpy().tolist()] == [[2, -4], [-2, 4]]


def test_a_file_gives_the_tensors_as_declared(tmp_path):
    (tmp_path / "pipeline.json").write_text(json.dumps(PIPELINE))
    runner = Runner(tmp_path / "pipeline.json", "cpu")
    a = runner.inputs["a"]
    assert (list(runner.inputs), a.shape, a.dtype, a.layout) == (["a", "b"], (-1, 3), "uint8", "NC")
    assert runner.outputs["y"].quantization == Quantization.fix_point(2)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_given_outputs_are_written(device):
    x = np.zeros((2, 6), np.float32)
    results = Runner(PIPELINE, device).run({"a": A, "b": B}, {"x": x[:, ::2]})
    assert x.tolist() == [[1, 0, 2, 0, 3, 0], [4, 0, 5, 0, 6, 0]]
    assert results["x"].address == x.ctypes.data
    assert results["y"].numpy().tolist() == [2, -4]


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_a_larger_output_comes_back_as_its_filled_rows(device):
    x = np.full((3, 3), 9, np.float32)
    results = Runner(PIPELINE, device).run({"a": A[:1], "b": B}, {"x": x})
    assert results["x"].numpy().tolist() == [[1, 2, 3]]
    assert x.tolist() == [[1, 2, 3], [9, 9, 9], [9, 9, 9]]


def quantising(**fields):
    return {
        "inputs": [{"name": "a", "shape": np.int32([1, 2]), "dtype": np.float32}],
        "ops": [
            {
                "op": "convert",
                "inputs": ("a",),
                "outputs": ["x"],
                "fields": {"dtype": np.dtype("u1")} | fields,
            }
        ],
    }


@pytest.mark.parametrize(
    "fields",
    [
        {"scale": np.float32(0.5), "zero_point": np.uint8(3)},
        {"scale": np.array(0.5), "zero_point": np.array(3)},
        {"scale": np.float16([0.5]), "zero_point": np.uint8([3])},
        {"scale": [np.float32(0.5)], "zero_point": 3.0, "axis": 1},
        {"scale": 0.5, "zero_point": 3, "axis": np.int64(5)},
        {
            "scale": from_dlpack(np.float32([0.5, 0.5])),
            "zero_point": np.int8([3, 0, 3])[::-2],
            "axis": -1,
        },
    ],
)
def test_a_dict_takes_arrays_and_scales_as_onnx_spells_them(fields):
    runner = pickle.loads(pickle.dumps(Runner(quantising(**fields), "sim")))
    assert runner.device == Device("sim")
    assert runner.run({"a": [[1, 2]]})["x"].numpy().tolist() == [[5, 7]]


def test_a_dict_takes_paths_and_names_what_it_cannot_hold(tmp_path):
    np.save(tmp_path / "scale.npy", np.float32([0.25]))
    runner = Runner(quantising(scale={"file": tmp_path / "scale.npy"}), "cpu")
    assert runner.run({"a": [[1, 2]]})["x"].numpy().tolist() == [[4, 8]]
    with pytest.raises(TypeError, match="set"):
        Runner(quantising(scale={1}))
    with pytest.raises(TypeError, match="'threads' is for a model"):
        Runner(PIPELINE, threads=1)
    endless = {}
    endless["ops"] = [endless]
    with refused("invalid_argument", "32 levels"):
        Runner(endless)


def test_a_vectorised_output_reaches_numpy_in_its_own_shape():
    image = np.arange(12, dtype=np.int8).reshape(1, 3, 2, 2)
    pipeline = {
        "inputs": [{"name": "a", "shape": image.shape, "dtype": "int8"}],
        "ops": [{"op": "convert", "inputs": ["a"], "outputs": ["x"], "fields": {"format": "chw4"}}],
    }
    x = Runner(pipeline, "cpu").run({"a": image})["x"]
    assert x.nbytes == 16
    for export in (Tensor.numpy, np.asarray, np.from_dlpack):
        np.testing.assert_array_equal(export(x), image)


@pytest.mark.parametrize(
    ("inputs", "outputs", "words"),
    [
        ({"a": A, "c": B}, None, r"no input 'c'; the inputs are: 'a' uint8 \[-1, 3\] NC; 'b'"),
        ({"a": A}, None, r"'b' float32 \[2\] is missing"),
        ({"a": A.T, "b": B}, None, r"\[-1, 3\]"),
        ({"a": A, "b": B.astype(np.float64)}, None, "float32"),
        ({"a": A, "b": B}, {"z": B}, "no output 'z'; the outputs are: 'x' float32"),
        ({"a": A, "b": B}, {"y": np.zeros(2, np.int16)}, "int8"),
        ({"a": A, "b": B}, {"y": np.frombuffer(bytes(2), np.int8)}, "read-only"),
    ],
)
def test_a_wrong_tensor_is_told_what_was_expected(inputs, outputs, words):
    runner = Runner(PIPELINE, "cpu")
    with refused("invalid_argument", words):
        runner.run(inputs, outputs)
    assert runner.run({"a": A, "b": B})["y"].numpy().tolist() == [2, -4]


def test_a_wrong_pipeline_names_its_cause(tmp_path):
    with refused("io", "missing.json"):
        Runner(tmp_path / "missing.json")
    with refused("unavailable", "abacus"):
        Runner({"ops": [{"op": "abacus"}]})
    with pytest.raises(TypeError, match="a path or a dict, not int"):
        Runner(3)
    with pytest.raises(TypeError, match="dict of arrays by name, not list"):
        Runner(PIPELINE).run([A, B])


def test_threads_share_a_runner():
    runner = Runner(PIPELINE, "sim")

    def total(rows):
        return runner.run({"a": np.ones((rows, 3), np.uint8), "b": B})["x"].numpy().sum()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(1, 200))) == [3 * rows for rows in range(1, 200)]


def test_a_job_releases_the_gil():
    runner = Runner(PIPELINE, "cpu")
    inputs = {"a": from_dlpack(np.ones((1 << 18, 3), np.uint8)), "b": from_dlpack(B)}
    assert releases_the_gil(lambda: runner.run(inputs))
