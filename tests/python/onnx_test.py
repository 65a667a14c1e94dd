"""A model through the Runner, against ONNX Runtime's own package in the same process."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from support import refused
from tensorbuf import Runner, Tensor, from_dlpack

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
graph (float[N] x) => (float[N] y, int64[1, M] where) {
  y = Sigmoid(x)
  where = NonZero(x)
}
"""
X = np.float32([0, 1, 0, -2])


def built(graph, opset=17):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 3]> main '
    return onnx.parser.parse_model(header + graph).SerializeToString()


def values(results):
    return {name: tensor.numpy().tolist() for name, tensor in results.items()}


@pytest.fixture(params=["cpu", "sim"])
def device(request):
    return request.param


@pytest.fixture
def model(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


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


def test_such_an_output_is_counted_unless_it_is_given_in_the_right_shape(model, device):
    runner = Runner(model, device)
    x, where = from_dlpack(X).to(device), Tensor((1, 2), "int64", device)
    assert runner.run({"x": x}, {"where": where})["where"].address == where.address
    assert (where.numpy().tolist(), runner.statistics()["bytes_staged"]) == ([[1, 3]], 0)
    assert runner.run({"x": x})["where"].numpy().tolist() == [[1, 3]]
    counted = runner.statistics()["tensors"]["where"]
    assert (counted["bytes_staged"], "right shape" in counted["remedy"]) == (16, True)
    with refused("invalid_argument", r"'where' int64 \[1, 2\], not .* \[1, 3\]"):
        runner.run({"x": x}, {"where": np.zeros((1, 3), np.int64)})


def test_statistics_count_what_was_staged(model):
    runner = Runner(model, "cpu")
    runner.run({"x": from_dlpack(X).to("sim")}, {"where": np.zeros((1, 2), np.int64)})
    counted = runner.statistics()
    assert (counted["jobs"], counted["bytes_staged"]) == (1, X.nbytes)
    assert counted["tensors"]["x"]["bytes_staged"] == X.nbytes
    assert counted["tensors"]["x"]["remedy"]
    assert counted["tensors"]["y"] == {"bytes_staged": 0, "remedy": ""}


def test_a_wrong_fixed_size_is_corrected(device):
    runner = Runner(built("(float[4] x) => (int64[1,4] y) { y = NonZero(x) }"), device)
    for x in ([1, 1, 1, 1], [0, 1, 0, 2], [0, 0, 0, 0], [1, 1, 1, 1]):
        assert values(runner.run({"x": x})) == {"y": [np.flatnonzero(x).tolist()]}


def test_a_declared_size_that_no_memory_holds_does_no_harm(device):
    graph = """(float[n] x) => (float[n,n,n] y) {
        s = Shape(x) t = Div(s, s) u = Concat<axis = 0>(t, t, s) y = Reshape(x, u) }"""
    runner = Runner(built(graph), device)
    assert runner.run({"x": np.ones(200_000, np.float32)})["y"].shape == (1, 1, 200_000)


def test_a_models_file_may_have_any_name(model):
    assert list(Runner(model.rename(model.with_name("blob")), "cpu").inputs) == ["x"]


def test_only_the_filled_rows_come_back(device):
    runner = Runner(built("(float[n,2] x) => (float[n,2] y) { y = Neg(x) }"), device)
    room = Tensor((3, 2), "float32", device)
    runner.run({"x": from_dlpack(np.ones((3, 2), np.float32)).to(device)}, {"y": room})
    row = from_dlpack(np.float32([[5, 6]])).to(device)
    assert values(runner.run({"x": row}, {"y": room})) == {"y": [[-5, -6]]}
    assert room.numpy().tolist() == [[-5, -6], [-1, -1], [-1, -1]]
    assert runner.statistics()["bytes_staged"] == 0


DEFAULTED = "(float[2] x, float[2] w) => (float[2] y) <float[2] w = {10, 20}> { y = Add(x, w) }"


def test_an_input_with_an_initializer_is_optional(device):
    runner = Runner(built(DEFAULTED), device)
    assert (list(runner.inputs), list(runner.optional_inputs)) == (["x"], ["w"])
    assert values(runner.run({"x": [1, 2], "w": [3, 4]})) == {"y": [4, 6]}
    assert values(runner.run({"x": [1, 2]})) == {"y": [11, 22]}
    with refused("invalid_argument", r"'w' takes float32 \[2\]"):
        runner.run({"x": [1, 2], "w": [3]})


@pytest.mark.parametrize("wiring", [{}, {"inputs": ["x", "w"]}])
def test_an_earlier_step_gives_such_an_input(device, wiring):
    pipeline = {
        "inputs": [{"name": name, "shape": [2], "dtype": "float32"} for name in "xv"],
        "ops": [
            {"op": "convert", "inputs": ["v"], "outputs": ["w"], "fields": {"mean": 1}},
            {"op": "onnxruntime", "fields": {"model": built(DEFAULTED)}} | wiring,
        ],
    }
    assert values(Runner(pipeline, device).run({"x": [1, 2], "v": [3, 4]})) == {"y": [3, 5]}


def test_an_input_of_the_optional_type_may_be_left_out(device):
    graph = "(optional(float[2]) x) => (bool y) { y = OptionalHasElement(x) }"
    runner = Runner(built(graph, 18), device)
    assert [values(runner.run(feed))["y"] for feed in ({"x": [1, 2]}, {})] == [True, False]


def test_later_steps_follow_a_corrected_shape_and_a_reused_name(device):
    doubling = built("(float[n] x) => (float[n] y) { y = Concat<axis = 0>(x, x) }")
    pipeline = {
        "ops": [
            {"op": "onnxruntime", "fields": {"model": doubling}},
            {"op": "onnxruntime", "inputs": ["y"], "fields": {"model": doubling}},
            {"op": "convert", "inputs": ["y"], "outputs": ["z"], "fields": {"dtype": "int8"}},
        ]
    }
    runner = Runner(pipeline, device)
    for x in ([1], [2, 3], [1]):
        assert values(runner.run({"x": x})) == {"z": x * 4}


def test_outputs_that_are_no_tensors_of_numbers_are_left_out(device):
    graph = """(float[1,2] x) => (seq(map(int64, float)) scores, int64[1] label, string[1,2] text) {
        scores = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1]>(x)
        label = ArgMax<axis = 1, keepdims = 0>(x)
        text = Cast<to = 8>(x) }"""
    assert values(Runner(built(graph), device).run({"x": [[1, 2]]})) == {"label": [1]}
    with refused("unsupported", "output 'y' holds string"):
        Runner(built("(float[1] x) => (string[1] y) { y = Cast<to = 8>(x) }"), device)


def test_the_caller_chooses_outputs(model, device):
    x = from_dlpack(X).to(device)
    assert list(Runner(model, device).run({"x": x}, ["where"])) == ["where"]
    runner = Runner(model, device, outputs=["y"])
    assert list(runner.run({"x": x})) == list(runner.outputs) == ["y"]
    assert runner.statistics()["bytes_staged"] == 0
    with refused("invalid_argument", "no tensor 'z'"):
        Runner(model, device, outputs=["z"])
    with refused("invalid_argument", "no output 'where'"):
        runner.run({"x": x}, ["where"])
    with pytest.raises(TypeError, match="list of names, not str"):
        runner.run({"x": x}, "y")


GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize(
    ("x", "copied"),
    [
        (GRID, 0),
        (np.frombuffer(GRID.tobytes(), np.float32).reshape(2, 3), 0),
        (GRID[:0], 0),
        (GRID.tolist(), 24),
        (list(GRID), 24),
        (GRID[:, ::-1], 24),
        (np.asfortranarray(GRID), 24),
        (np.broadcast_to(GRID[0], (2, 3)), 24),
        (GRID.astype(">f4"), 24),
        (np.frombuffer(b"." + GRID.tobytes(), np.float32, offset=1).reshape(2, 3), 24),
    ],
)
def test_an_array_may_be_spelt_in_any_way_and_each_copy_is_counted(x, copied):
    runner = Runner(built("(float[n,3] x) => (float[n,3] y) { y = Neg(x) }"), "cpu")
    assert values(runner.run({"x": x})) == {"y": (-np.float32(x)).tolist()}
    counted = runner.statistics()
    assert counted["bytes_staged"] == counted["tensors"]["x"]["bytes_staged"] == copied
    assert bool(counted["tensors"]["x"]["remedy"]) == bool(copied)


def test_scalars_and_ml_dtypes_are_taken(device):
    graph = "(bfloat16[2] x, float s) => (float[2] y) { t = Cast<to = 1>(x) y = Mul(t, s) }"
    runner = Runner(built(graph), device)
    x = np.array([1.5, -2], ml_dtypes.bfloat16)
    for s in (2, 2.0, np.float32(2), np.array(2, np.float32), np.float32([2])):
        assert values(runner.run({"x": x, "s": s})) == {"y": [3, -4]}


STATEFUL = """(float[4] past, int64[1,1] at, float[1] new) => (float[total] present, float[1] y) {
    present = ScatterND(past, at, new)
    y = Neg(new) }"""


def test_state_stays_in_place(device):
    runner = Runner(built(STATEFUL), device, in_place={"present": "past"}).clone()
    cache = from_dlpack(np.zeros(4, np.float32)).to(device)
    for at in range(3):
        result = runner.run({"past": cache, "at": [[at]], "new": [at + 1]})
        assert result["present"].address == cache.address
    assert cache.numpy().tolist() == [1, 2, 3, 0]
    tensors = runner.statistics()["tensors"]
    assert tensors["past"]["bytes_staged"] == tensors["present"]["bytes_staged"] == 0

    array = np.zeros(8, np.float32)
    runner.run({"past": array[::2], "at": [[1]], "new": [7]})
    runner.run({"past": array[:4], "at": [[1]], "new": [8]})
    assert array.tolist() == [0, 8, 7, 0, 0, 0, 0, 0]
    array.flags.writeable = False
    with refused("invalid_argument", "read-only"):
        runner.run({"past": array[:4], "at": [[1]], "new": [8]})


def test_state_is_in_place_only_if_the_caller_says_so(device):
    cache = Tensor((4,), "float32", device)
    with refused("invalid_argument", "'present' overlaps 'past'"):
        Runner(built(STATEFUL), device).run(
            {"past": cache, "at": [[0]], "new": [1]}, {"present": cache}
        )


def test_a_cache_whose_size_is_an_expression_grows_in_place(device):
    graph = "(float[p,2] past, float[1,2] new) => (float[p___1,2] present) "
    model = built(graph + "{ present = Concat<axis = 0>(past, new) }").replace(b"p___1", b"p + 1")
    runner = Runner(model, device, in_place={"present": "past"})
    rows = np.arange(8, dtype=np.float32).reshape(4, 2)
    cache, source = Tensor((4, 2), "float32", device), from_dlpack(rows).to(device)
    for n in range(4):
        runner.run({"past": cache[:n], "new": source[n : n + 1]}, {"present": cache[: n + 1]})
    assert (cache.numpy().tolist(), runner.statistics()["bytes_staged"]) == (rows.tolist(), 0)


def test_a_job_in_place_is_never_run_twice(device):
    graph = """(float[2] state, float[n] x) => (float[2] next, float[n] y) {
        next = Add(state, state)
        y = Concat<axis = 0>(next, x) }"""
    runner = Runner(built(graph), device, in_place={"next": "state"})
    feed = {"state": from_dlpack(np.float32([1, 2])).to(device), "x": [0]}
    with refused("device", "may have changed"):
        runner.run(feed)
    assert values(runner.run(feed)) == {"next": [4, 8], "y": [4, 8, 0]}


def test_a_pickle_holds_the_arguments_and_leaves_the_default_device_open(model, monkeypatch):
    monkeypatch.chdir(model.parent)
    runners = [
        Runner(model.name, outputs=["y"], in_place={"y": "x"}, providers=["cpu"], threads=1),
        Runner(model.read_bytes(), "cpu", config={"session.disable_prepacking": True}).clone(),
    ]
    monkeypatch.undo()
    script = """if True:
        import numpy, pickle, sys
        for runner in pickle.load(sys.stdin.buffer):
            x = numpy.zeros(1, "float32")
            print(runner.device.backend, *runner.run({"x": x}), x[0])"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps(runners),
        env=os.environ | {"TBUF_DEVICE": "sim"},
    )
    assert printed.decode().splitlines() == ["sim y 0.5", "cpu y where 0.0"]


@pytest.fixture(scope="module")
def minilm():
    return onnxruntime.InferenceSession(os.environ["TBUF_TEST_MINILM"])


def sentences(count, length):
    ids = np.random.default_rng(length).integers(1000, 30000, (count, length))
    return {"input_ids": ids, "attention_mask": ids // ids, "token_type_ids": ids * 0}


def test_minilm_gives_the_engines_bits_on_clones_in_threads(minilm, device):
    runner = Runner(os.environ["TBUF_TEST_MINILM"], device)
    with refused("device", r"the model rejected its inputs .*\[1, 513\]"):
        runner.run(sentences(1, 513))

    def compare(shape):
        request = sentences(*shape)
        (ours,) = runner.clone().run(request).values()
        np.testing.assert_array_equal(ours.numpy(), minilm.run(None, request)[0], strict=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(compare, [(1, 1), (1, 17), (3, 8), (2, 40)]))


def test_a_clone_needs_neither_the_file_nor_the_original(model, device):
    runner = Runner(model, device)
    model.unlink()
    runner = runner.clone()
    assert values(runner.run({"x": [0]})) == {"y": [0.5], "where": [[]]}


def test_a_default_that_is_also_an_output_keeps_its_shape(device):
    graph = """(float[a, b] x, float[a, b] w) => (float[a, b] y, float[a, b] w)
        <float[2, 3] w = {1, 2, 3, 4, 5, 6}> { y = Neg(x) }"""
    runner = Runner(built(graph), device, intra_op_num_threads=1)
    x = np.zeros((3, 2), np.float32)
    for feed in ({"x": x}, {"x": x, "w": None}):
        assert values(runner.run(feed))["w"] == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("dtype", "ids"), [("uint64", [2**63 + 1, 1]), ("int64", [2**53 + 1, 1.0])]
)
def test_a_list_of_large_integers_keeps_every_bit(dtype, ids):
    runner = Runner(built(f"({dtype}[2] x) => ({dtype}[2] y) {{ y = Identity(x) }}"), "cpu")
    y = runner.run({"x": ids})["y"]
    assert y.tolist() == ids
    y[:] = ids[::-1]
    assert y.tolist() == ids[::-1]
