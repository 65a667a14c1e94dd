"""Ops made from callables, and `run_async`, whose timing such ops let a test control."""

import asyncio
import concurrent.futures
import functools
import gc
import os
import pickle
import subprocess
import sys
import threading
import traceback
import weakref

import ml_dtypes
import numpy as np
import pytest
from support import refused
from tensorbuf import Quantization, Runner, from_dlpack

devices = pytest.mark.parametrize("device", ["cpu", "sim"])
X = np.float32([[1, -2, 3], [-4, 5, 0]])
INPUT = {"name": "x", "shape": [-1, 3], "dtype": "float32"}


def runner_of(op, device="cpu", **step):
    step = {"op": op, "inputs": ["x"], "outputs": ["y"], **step}
    return Runner({"inputs": [INPUT], "ops": [step]}, device)


def results(runner, x=X):
    return {name: tensor.tolist() for name, tensor in runner.run({"x": x}).items()}


@devices
def test_callables_run_between_other_steps(device):
    def convert(a, b, *, gain):
        return (a + b) * gain

    steps = [
        {"op": np.abs, "inputs": ["x"]},
        {"op": "convert", "inputs": ["absolute"], "outputs": ["n"], "fields": {"dtype": "int8"}},
        {
            "op": convert,
            "inputs": ["x", "n"],
            "outputs": ["sum"],
            "fields": {"gain": np.float32([10, 10, 10])},
        },
        {"op": "convert", "inputs": ["sum"], "outputs": ["y"], "fields": {"dtype": "int16"}},
    ]
    runner = Runner({"inputs": [INPUT], "ops": steps}, device)
    assert results(runner) == {"y": [[20, 0, 60], [0, 100, 0]]}
    assert results(runner, X[:1]) == {"y": [[20, 0, 60]]}
    assert results(runner, X[:0]) == {"y": []}
    assert steps[2]["op"] is convert and "fields" in steps[2]


@devices
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[x > 0],
        lambda x: x.sum(),
        lambda x: float(x.max()),
        lambda x: x.T[::-1, :, None],
        lambda x: x * np.float64([1, 2, 3]),
        lambda x: from_dlpack(x).with_layout("AB").to("sim"),
    ],
)
def test_a_result_may_have_any_shape_and_be_any_array(device, function):
    runner = runner_of(function, device)
    for x in (X, X[1:], X):
        expected = np.asarray(function(x), np.float32)
        np.testing.assert_array_equal(runner.run({"x": x})["y"].numpy(), expected, strict=True)


@devices
def test_outputs_may_be_declared(device):
    outputs = [
        {"name": "best", "dtype": "int64", "shape": [-1], "layout": "N"},
        {"name": "halves", "dtype": "int8", "fix_point": 1},
        {"name": "narrow", "dtype": "bfloat16", "layout": "NC"},
    ]
    runner = runner_of(
        lambda x: (x.argmax(1), x.astype(np.int8), x.astype(ml_dtypes.bfloat16)),
        device,
        outputs=outputs,
    )
    assert [output.shape for output in runner.outputs.values()] == [(-1,), (-1, 3), (-1, 3)]
    best, halves, narrow = runner.run({"x": X}).values()
    assert (best.tolist(), best.layout, narrow.tolist()) == ([2, 1], "N", X.tolist())
    assert (narrow.layout, halves.layout) == ("NC", "")
    assert (halves.tolist(), halves.quantization) == (X.tolist(), Quantization.fix_point(1))


@devices
def test_a_callable_owns_its_arguments_and_the_copies_are_counted(device):
    kept = []

    def scale(x):
        kept.append(x)
        x *= 2
        return x

    runner, given, y = runner_of(scale, device), X.copy(), np.empty_like(X)
    runner.run({"x": given}, {"y": y})
    assert runner.statistics()["bytes_staged"] >= 2 * X.nbytes
    runner.run({"x": -given})
    del runner
    np.testing.assert_array_equal([given, y, *kept], [X, 2 * X, 2 * X, -2 * X])


@devices
@pytest.mark.parametrize("error", [KeyError("cat"), KeyboardInterrupt(), UnicodeError("é" * 2000)])
def test_the_callables_own_exception_reaches_the_caller(device, error):
    def picky(x):
        if len(x) > 1:
            raise error
        return x

    runner = runner_of(picky, device)
    with pytest.raises(type(error)) as raised:
        runner.run({"x": X})
    assert raised.value is error
    assert "picky" in [frame.name for frame in traceback.extract_tb(error.__traceback__)]
    assert runner.run_async({"x": X}).exception() is error
    assert results(runner, X[:1]) == {"y": X[:1].tolist()}
    with refused("invalid_argument", "no input 'z'"):
        runner.run({"z": X})


@pytest.mark.parametrize(
    ("function", "outputs", "words"),
    [
        (lambda x: None, ["y"], "returned None for 'y'"),
        (lambda x: "cat", ["y"], "an array is .* not str"),
        (lambda x: x > 0, ["y"], 'bool for \'y\', which is float32; .*"dtype": "bool"'),
        (lambda x: x, [{"name": "y", "dtype": "uint8"}], "float32 for 'y', which is uint8"),
        (lambda x: x, [{**INPUT, "name": "y", "shape": [-1, 2]}], r"shape \(2, 3\) for 'y'"),
        (lambda x: x, ["y", "z"], "names 2 outputs, and it returned one ndarray"),
        (lambda x: (x, x, x), ["y", "z"], "names 2 outputs, and it returned 3"),
    ],
)
def test_a_wrong_result_is_named(function, outputs, words):
    with refused("invalid_argument", "op '<lambda>': .*" + words):
        results(runner_of(function, outputs=outputs))


def test_a_wrong_step_is_named():
    with refused("invalid_argument", "callable's output .*: .*dtype"):
        runner_of(abs, outputs=[{"name": "y"}])
    with refused("invalid_argument", "names no inputs"):
        runner_of(abs, inputs=[])
    with refused("invalid_argument", "step 1: .*ouputs"):
        runner_of(abs, ouputs=[])
    with pytest.raises(TypeError, match="outputs are a list, not str"):
        runner_of(abs, outputs="y")


def test_a_runner_with_a_callable_is_cloned_pickled_and_released():
    function = functools.partial(np.multiply, 2)
    alive, runner = weakref.ref(function), runner_of(function)
    others = [runner.clone(), pickle.loads(pickle.dumps(runner))]
    del function, runner
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(results, others * 50)) == [{"y": (2 * X).tolist()}] * 100
    del others
    assert alive() is None


@devices
def test_run_async_returns_at_once_and_keeps_order(device):
    started, gate, seen = threading.Event(), threading.Event(), []

    def wait(x):
        started.set()
        assert gate.wait(60)
        seen.append(x[0, 0])
        return x

    runner, inputs, jobs = runner_of(wait, device), {}, []
    for number in range(4):
        inputs["x"] = X * number
        jobs.append(runner.run_async(inputs))
    del runner
    assert started.wait(60)
    assert (jobs[0].done(), jobs[0].cancel(), jobs.pop(2).cancel()) == (False, False, True)
    gate.set()
    assert not concurrent.futures.wait(jobs, 60).not_done
    assert [job.result()["y"][0, 0].item() for job in jobs] == seen == [0, 1, 3]


@devices
def test_asyncio_goes_on_while_two_runners_work(device):
    everyone = threading.Barrier(3, timeout=60)
    runner = runner_of(lambda x: (everyone.wait(), -x)[1], device)
    other, y = runner.clone(), np.empty_like(X)

    async def serve():
        jobs = asyncio.gather(runner.run_async({"x": X}, {"y": y}), other.run_async({"x": -X}))
        await asyncio.to_thread(everyone.wait)
        with refused("invalid_argument", "missing"):
            await runner.run_async({})
        with pytest.raises(RuntimeError, match="StopIteration"):
            await runner_of(lambda x: next(iter(()))).run_async({"x": X})
        return await jobs

    assert asyncio.run(serve())[1]["y"].tolist() == X.tolist() == (-y).tolist()


def test_a_runners_thread_ends_with_it():
    before = set(threading.enumerate())
    runner = runner_of(abs)
    runner.run_async({"x": X}).result()
    (thread,) = set(threading.enumerate()) - before
    del runner
    gc.collect()
    thread.join(60)
    assert not thread.is_alive()


def test_run_async_works_in_a_forked_child():
    runner = runner_of(abs)
    runner.run_async({"x": X}).result()
    if (child := os.fork()) == 0:
        try:
            os._exit(int(runner.run_async({"x": X}).result(60)["y"][1, 0]))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4


@pytest.mark.parametrize("wrap", [tuple, list])
def test_one_output_may_come_in_a_tuple_or_a_list(wrap):
    assert results(runner_of(lambda x: wrap([x * 2]))) == {"y": (X * 2).tolist()}
    assert results(runner_of(lambda x: [7.0])) == {"y": [7]}


def test_run_async_works_after_the_main_thread_has_ended():
    script = f"""if True:
        import threading, tensorbuf
        step = {{"op": lambda x: -x, "inputs": ["x"], "outputs": ["y"]}}
        runner = tensorbuf.Runner({{"inputs": [{INPUT}], "ops": [step]}}, "cpu")
        def serve():
            threading.main_thread().join()
            print(runner.run_async({{"x": [[1, 2, 3]]}}).result()["y"].tolist())
        threading.Thread(target=serve).start()"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[[-1.0, -2.0, -3.0]]\n"
