"""A model through the Runner, against ONNX Runtime's own package in the same process."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from support import refused
from tensorbuf import Runner, from_dlpack

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
graph (float[N] x) => (float[N] y, int64[1, M] where) {
  y = Sigmoid(x)
  where = NonZero(x)
}
"""
X = np.float32([0, 1, 0, -2])


@pytest.fixture
def model(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_results_are_the_engines_and_outlive_later_jobs(model, device):
    runner = Runner(model, device)
    assert (runner.inputs["x"].shape, runner.outputs["where"].shape) == ((-1,), (1, -1))
    jobs = [{"x": x} for x in (X, X[1:3], X * 0)]
    results = [runner.run(inputs) for inputs in jobs]
    session = onnxruntime.InferenceSession(model)
    for inputs, outputs in zip(jobs, results, strict=True):
        for ours, theirs in zip(outputs.values(), session.run(None, inputs), strict=True):
            np.testing.assert_array_equal(ours.numpy(), theirs, strict=True)


def test_threads_get_their_own_results_of_data_dependent_size(model):
    runner = Runner(model, "cpu")

    def position(index):
        return runner.run({"x": np.eye(200, dtype=np.float32)[index]})["where"].numpy().item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(position, range(200))) == list(range(200))


def test_such_an_output_cannot_be_given(model):
    with refused("invalid_argument", "depends on the data; leave it out"):
        Runner(model, "cpu").run({"x": X}, {"where": np.zeros((1, 2), np.int64)})


def test_statistics_count_what_was_staged(model):
    runner = Runner(model, "cpu")
    runner.run({"x": from_dlpack(X).to("sim")})
    counted = runner.statistics()
    assert (counted["jobs"], counted["bytes_staged"]) == (1, X.nbytes)
    assert counted["tensors"]["x"]["bytes_staged"] == X.nbytes
    assert counted["tensors"]["x"]["remedy"]
    assert counted["tensors"]["y"] == {"bytes_staged": 0, "remedy": ""}
