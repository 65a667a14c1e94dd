"""Settings reach ONNX Runtime, and its library is found."""

import json
import os
import subprocess
import sys
from pathlib import Path

import onnx
import onnxruntime
import pytest
from tensorbuf import Error, Runner

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
GPU_BUILD = {
    "TBUF_ONNXRUNTIME": "tests/doubles/onnxruntime/libonnxruntime_gpu.so",
    "REAL_ONNXRUNTIME": os.environ["TBUF_ONNXRUNTIME"],
}


def built(graph):
    header = '<ir_version: 8, opset_import: ["": 17, "test": 1]> main '
    return onnx.parser.parse_model(header + graph).SerializeToString()


MODEL = built("(float[2] x) => (float[2] y) { t = Identity(x) y = Neg(t) }")


def in_python(script, env):
    prelude = f"from tensorbuf import Runner; model = {MODEL!r}\n"
    command = [sys.executable, "-c", prelude + script]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


@pytest.mark.parametrize(("threads", "started"), [(1, 0), (3, 2), ("4", 3)])
def test_threads_are_started_once_for_all_clones(threads, started):
    Runner(MODEL, "cpu", threads=1)
    before = len(os.listdir("/proc/self/task"))
    runner = Runner(MODEL, "cpu", threads=threads)
    clone = runner.clone()
    assert len(os.listdir("/proc/self/task")) - before == started
    assert clone.providers == [CPU]


@pytest.mark.parametrize(
    ("level", "ops"),
    [
        ("none", ["Identity", "Neg"]),
        (onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, ["Identity", "Neg"]),
        ("ORT_ENABLE_BASIC", ["Neg"]),
    ],
)
def test_the_optimisation_level_shows_in_the_saved_model(tmp_path, level, ops):
    saved = tmp_path / "saved.onnx"
    Runner(MODEL, "cpu", graph_optimization_level=level, optimized_model_filepath=saved)
    assert [node.op_type for node in onnx.load(saved).graph.node] == ops


def test_a_config_entry_saves_the_engines_own_format_which_then_runs(tmp_path):
    config = {"session.save_model_format": "ORT"}
    Runner(MODEL, "cpu", config=config, optimized_model_filepath=tmp_path / "saved")
    saved = (tmp_path / "saved").rename(tmp_path / "saved.ort")
    assert saved.read_bytes()[4:8] == b"ORTM"
    others = {"execution_mode": "parallel", "inter_op_num_threads": 2, "enable_mem_pattern": False}
    for model in (saved, saved.read_bytes()):
        runner = Runner(model, "sim", enable_cpu_mem_arena="false", **others)
        assert runner.run({"x": [1, 2]})["y"].numpy().tolist() == [-1, -2]


def test_the_profile_is_written_when_the_last_clone_goes(tmp_path):
    runner = Runner(MODEL, "cpu", profile=tmp_path / "run")
    runner.clone().run({"x": [1, 2]})
    del runner
    (profile,) = tmp_path.glob("run*.json")
    nodes = [event["args"] for event in json.loads(profile.read_text()) if event["cat"] == "Node"]
    assert {(node["op_name"], node["provider"]) for node in nodes} == {("Neg", CPU)}


def test_a_custom_op_library_is_registered():
    model = built("() => (int64 y) { y = test.Answer() }")
    with pytest.raises(Error, match="Answer"):
        Runner(model, "cpu")
    runner = Runner(model, "cpu", custom_ops=[Path("tests/ops/libcustom_op.so")])
    assert runner.run({})["y"].numpy() == 42


def test_a_list_of_providers_passes_over_those_that_are_missing():
    assert Runner(MODEL, "cpu", providers=[(CUDA, {"gpu_mem_limit": 1}), CPU]).providers == [CPU]
    assert Runner(MODEL, "cuda:0", providers=["ROCMExecutionProvider", "cpu"]).providers == [CPU]
    # The wheel has this one, which takes no node of a plain model.
    azure = "AzureExecutionProvider"
    assert Runner(MODEL, "cpu", providers=azure).providers == [azure, CPU]


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"thread": 1}, "invalid_argument", "no field 'thread'.*threads"),
        ({"threads": 1.5}, "invalid_argument", "whole number"),
        ({"graph_optimization_level": "most"}, "invalid_argument", "none, basic, extended, all"),
        ({"providers": ["cdua", "cpu"]}, "invalid_argument", f'no provider "cdua".*{CPU}'),
        ({"providers": ["ROCMExecutionProvider"]}, "unavailable", "none of those"),
        ({"provider.qnn.a": 1}, "invalid_argument", "does not name"),
        ({"profile": "missing/run"}, "io", "cannot write in .*missing"),
        ({"custom_ops": "missing.so"}, "invalid_argument", "custom_ops.*missing.so"),
    ],
)
def test_a_wrong_setting_is_named(settings, code, words):
    with pytest.raises(Error, match=words) as raised:
        Runner(MODEL, "cpu", **settings)
    assert raised.value.code == code


def test_clones_on_a_gpu_share_one_session_that_has_the_options():
    script = f"""if True:
        runner = Runner(model, "cuda:1", providers=[("{CUDA}", dict(gpu_mem_limit=10**10))]).clone()
        print(runner.clone().run(dict(x=[1, 2]))["y"].numpy(), *runner.providers)"""
    result = in_python(script, GPU_BUILD)
    assert (result.stderr, sorted(result.stdout.splitlines())) == (
        "",
        [
            "  device_id=1",
            "  gpu_mem_limit=10000000000",
            "CUDA on GPU 1",
            f"[-1. -2.] {CUDA} {CPU}",
        ],
    )


def test_python_finds_its_own_wheel():
    nowhere = dict.fromkeys(["TBUF_ONNXRUNTIME", "PATH", "HOME", "VIRTUAL_ENV", "CONDA_PREFIX"], "")
    assert in_python("print(*Runner(model, 'cpu').providers)", nowhere).stdout == CPU + "\n"

    # With the wheel hidden from the interpreter, the op looks as it does for any other program.
    hidden = "import json, sys; sys.path[:] = sys.path[:-1]; print(*Runner(model, 'cpu').providers)"
    assert "pip install onnxruntime" in in_python(hidden, nowhere).stderr
    for env in ({"VIRTUAL_ENV": sys.prefix}, {"PATH": f"/missing:{sys.prefix}/bin"}):
        assert in_python(hidden, nowhere | env).stdout == CPU + "\n"
