"""The example on two worker processes, one of which is killed in the middle of a batch."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import termios
import threading
import time
from pathlib import Path

import classify_folder
import numpy as np
import onnx
import psutil
import pytest
import sitecustomize
import tensorbuf
from distributed import Client
from PIL import Image

# A picture's class is its brightest channel.
MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
graph (float[N, 3, 8, 8] image) => (float[N, 3] scores) {
  scores = ReduceMean<axes = [2, 3], keepdims = 0>(image)
}
"""
DEVICES = ["cpu", "sim"]


@pytest.fixture(scope="module")
def client():
    assert sitecustomize.LOOPBACK, "no cluster may start unguarded"
    with classify_folder.local_cluster(DEVICES) as cluster, Client(cluster) as client:
        yield client
    log = Path(os.environ["TEST_TMPDIR"], "hosts").read_text().split()
    assert len(set(log[::2])) > len(DEVICES) and set(log[1::2]) <= set(sitecustomize.LOOPBACK)


@pytest.fixture
def model(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def draw_pictures(folder, count):
    """Returns each one's class and score."""
    expected = {}
    folder.mkdir()
    for number in range(count):
        best, level = number % 3, 200 + number
        color = tuple(level * (channel == best) for channel in range(3))
        Image.new("RGB", (20 + number, 30), color).save(path := folder / f"{number:02} é.png")
        score = (level - classify_folder.MEAN[best]) / classify_folder.STDDEV[best]
        expected[str(path)] = (best, pytest.approx(score, abs=1e-4))
    return expected


def drain(terminal, screen):
    with open(terminal, "rb", buffering=0) as file, contextlib.suppress(OSError):
        while data := file.read(4096):
            screen.append(data)


def wait_for(process, attempt):
    """Returns the first result that is not None, while the process runs."""
    while (result := attempt()) is None:
        assert process.poll() is None
        time.sleep(0.02)
    return result


def open_for_writing(fifo):
    """Returns None until something has opened it for reading."""
    with contextlib.suppress(OSError):
        return os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)


def holder_of(file, pids):
    for pid in pids:
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if descriptor.samefile(file):
                    return pid


def test_only_this_machine_can_reach_the_cluster(client):
    for pid in [os.getpid(), *client.run(os.getpid).values()]:
        sockets = psutil.Process(pid).net_connections()
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_tensors_pass_between_workers(client):
    first, second = client.nthreads()
    array = np.arange(1 << 16, dtype=np.int32).reshape(256, -1)
    sent = client.scatter([tensorbuf.from_dlpack(array).with_layout("HW")], [first], direct=True)
    there = client.submit(lambda tensor: tensor.T.to("sim"), *sent, workers=[first])
    back = client.submit(lambda tensor: tensor[1:].to("cpu"), there, workers=[second]).result(60)
    assert (back.layout, back.read_only) == ("WH", False)
    np.testing.assert_array_equal(back.numpy(), array.T[1:], strict=True)


def test_a_workers_error_keeps_its_code(client):
    with pytest.raises(tensorbuf.Error, match="abacus") as raised:
        client.submit(tensorbuf.Device, "abacus").result(60)
    assert raised.value.code == "unavailable"


def test_every_picture_is_classified_once_though_a_worker_dies(client, model, tmp_path):
    expected = draw_pictures(tmp_path / "pictures", 40)
    (tmp_path / "pictures/broken.jpg").write_text("not a picture")
    # The worker that opens this one waits there, for the test to kill it.
    trap = Path(list(expected)[21])
    trap.rename(tmp_path / "real.png")
    os.mkfifo(trap)
    workers = list(client.run(os.getpid).values())

    terminal, stderr = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 200))
    screen = []
    reader = threading.Thread(target=drain, args=(terminal, screen), daemon=True)
    reader.start()
    command = [sys.executable, "-B", classify_folder.__file__, model, tmp_path / "pictures"]
    command += ["--batch=4", "--scheduler", client.scheduler.address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as example:
        os.close(stderr)
        try:
            with open(wait_for(example, lambda: open_for_writing(trap)), "wb"):
                victim = wait_for(example, lambda: holder_of(trap, workers))
                (tmp_path / "real.png").replace(trap)
                os.kill(victim, signal.SIGKILL)
            lines = example.communicate(timeout=120)[0].splitlines()
        finally:
            example.kill()
    reader.join(60)

    rows = sorted(line.split("\t") for line in lines)
    assert [(path, (int(best), float(score))) for path, best, score in rows] == [*expected.items()]
    shown = b"".join(screen).decode()
    assert example.returncode == 1 and f"cannot read {tmp_path}/pictures/broken.jpg" in shown
    assert "41/41" in shown

    # The worker that took the victim's place has a Runner too, on the same device.
    client.wait_for_workers(len(DEVICES), 120)
    assert victim not in client.run(os.getpid).values()
    devices = client.run(lambda dask_worker: dask_worker.plugins["model"].runner.device)
    assert sorted(device.backend for device in devices.values()) == DEVICES


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["model.onnx", "missing"], "no pictures in missing"),
        (["model.onnx", "pictures", "--batch=0"], "1 or more"),
        (["missing.onnx", "pictures"], "cannot use missing.onnx"),
        (["grey.onnx", "pictures"], "not [(-1, 1, 8, 8)]"),
    ],
)
def test_bad_arguments_start_no_cluster(arguments, words, model, monkeypatch, capsys):
    monkeypatch.chdir(model.parent)
    monkeypatch.setattr(sys, "argv", ["classify_folder.py", *arguments])
    monkeypatch.delattr(classify_folder, "local_cluster")
    draw_pictures(Path("pictures"), 1)
    onnx.save(onnx.parser.parse_model(MODEL.replace("N, 3", "N, 1")), "grey.onnx")
    with pytest.raises(SystemExit):
        classify_folder.main()
    assert words in capsys.readouterr().err
