"""The `tbuf` command with the CUDA plugin: on the driver's double, and with no usable driver."""

import json
import os
import subprocess

import pytest


def tbuf(*arguments, **environment):
    command = ["tools/tbuf/tbuf", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_the_plugin_passes_the_check():
    result = tbuf("check", "cuda:1")
    assert result.returncode == 0, result.stdout + result.stderr
    assert " 0 failed, 4 skipped" in result.stdout


@pytest.mark.parametrize("machine", ["no_driver", "no_gpu"])
def test_devices_gives_the_reason(machine, tmp_path):
    # An empty file is found before any real driver, and cannot be loaded.
    (tmp_path / "libcuda.so.1").touch()
    environment, reason = {
        "no_driver": ({"LD_LIBRARY_PATH": str(tmp_path)}, "install the NVIDIA driver"),
        "no_gpu": ({"CUDA_DOUBLE": "no_gpu"}, "CUDA_ERROR_NO_DEVICE"),
    }[machine]
    listed = json.loads(tbuf("devices", "--json", **environment).stdout)
    [cuda] = [device for device in listed if device["backend"] == "cuda"]
    assert not cuda["available"]
    assert reason in cuda["reason"]

    refused = tbuf("check", "cuda:0", **environment)
    assert refused.returncode == 1
    assert reason in refused.stderr
