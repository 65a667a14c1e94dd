import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path("examples/classify")
sys.path.insert(0, str(FOLDER))
import reference  # noqa: E402


def classify(*arguments):
    command = [FOLDER / "classify", FOLDER / "pipeline.json", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def rows(result):
    assert result.returncode == 0, result.stderr
    return [line.split() for line in result.stdout.splitlines()[1:]]


@pytest.mark.parametrize("device", os.environ.get("TBUF_TEST_DEVICES", "cpu sim").split())
def test_predictions_equal_numpy_with_nothing_staged(device, tmp_path):
    table = rows(classify(device, tmp_path / "labels.npy"))
    images, labels = reference.load("t10k")
    expected = reference.predict(images)
    np.testing.assert_array_equal(np.load(tmp_path / "labels.npy"), expected, strict=True)
    accuracy = (expected == labels).mean()
    assert accuracy > 0.87
    assert [(row[1], row[2], row[4]) for row in table] == [
        (buffers, f"{accuracy:.2%}", "0") for buffers in ("own", "unowned")
    ]


def test_it_runs_on_every_usable_device():
    table = [row[:3] for row in rows(classify())]
    assert {row[0].split(":")[0] for row in table} >= {"cpu", "sim", "phys"}
    assert ["phys:dmabuf", "unowned", "skipped:"] in table


def test_an_unknown_device_is_one_message():
    result = classify("tpu")
    assert result.returncode == 1
    assert "no backend 'tpu'" in result.stderr
