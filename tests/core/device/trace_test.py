import json
import os
import resource
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

FOLDER = Path("examples/classify")


def classify(trace, pipeline=FOLDER / "pipeline.json", device="sim", **options):
    environment = os.environ | {"TBUF_TRACE": str(trace)}
    command = [FOLDER / "classify", pipeline, device]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def slices(trace):
    return [event for event in json.loads(trace.read_text()) if event["ph"] == "X"]


def test_allocations_syncs_copies_and_ops_are_on_the_timeline(tmp_path):
    assert classify(tmp_path / "trace.json").returncode == 0
    events = slices(tmp_path / "trace.json")
    counts = Counter((event["cat"], event["name"]) for event in events)
    assert counts["job", "job"] == counts["op", "convert"] == counts["op", "classifier"] == 40
    assert counts["sync", "sync to device"] == counts["sync", "sync to host"] == 20
    assert counts["memory", "allocate"] == counts["memory", "free"] > 0

    flush = next(event for event in events if event["name"] == "sync to device")
    assert flush["args"]["tensor"] == "images"
    assert flush["args"]["bytes"] == 500 * 28 * 28

    # A viewer nests one thread's slices, so none may straddle another's end.
    for thread in {event["tid"] for event in events}:
        ends = []
        for event in sorted((e for e in events if e["tid"] == thread), key=lambda e: e["ts"]):
            ends = [end for end in ends if end > event["ts"]]
            assert all(event["ts"] + event["dur"] <= end + 1e-3 for end in ends)
            ends.append(event["ts"] + event["dur"])


def test_a_name_stays_text(tmp_path):
    name = 'a"\\\n</b>\u00e9'
    shutil.copy(FOLDER / "weights.safetensors", tmp_path)
    text = (FOLDER / "pipeline.json").read_text().replace('"images"', json.dumps(name))
    (tmp_path / "pipeline.json").write_text(text)
    assert classify(tmp_path / "trace.json", tmp_path / "pipeline.json").returncode == 0
    assert name in {event["args"].get("tensor") for event in slices(tmp_path / "trace.json")}


def test_a_full_disk_leaves_a_whole_file_and_a_working_program(tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    assert classify(tmp_path / "trace.json", device="cpu", preexec_fn=limit_files).returncode == 0
    assert 5 < len(slices(tmp_path / "trace.json")) < 40


def test_a_path_that_cannot_be_written_is_an_error(tmp_path):
    result = classify(tmp_path / "missing" / "trace.json")
    assert result.returncode == 1
    assert "TBUF_TRACE" in result.stderr
    assert "No such file or directory" in result.stderr
