"""The `tbuf` command on real XRT's noop mode, with no layer over it."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def tbuf(tmp_path):
    (tmp_path / "lib").symlink_to(Path("/usr/lib", sysconfig.get_config_var("MULTIARCH")))
    noop = os.environ | {"XILINX_XRT": str(tmp_path), "XCL_EMULATION_MODE": "noop"}

    def run(*arguments):
        command = ["tools/tbuf/tbuf", *arguments]
        result = subprocess.run(command, env=noop, capture_output=True, text=True, check=False)
        assert (result.returncode, result.stderr) == (0, "")

    return run


def test_converts_through_the_cards_memory(tbuf, tmp_path):
    values = np.random.default_rng(0).normal(size=(2, 5, 7, 3)).astype(np.float32)
    np.save(tmp_path / "in.npy", values)
    flags = ["--device", "xrt:0", "--dtype", "int8", "--fix-point", "6", "--layout", "NHWC:NCHW"]
    tbuf("convert", tmp_path / "in.npy", tmp_path / "out.npy", *flags)
    expected = np.floor(values.transpose(0, 3, 1, 2) * 64 + 0.5).clip(-128, 127).astype(np.int8)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected, strict=True)


def test_starts_a_kernel_with_its_arguments_in_two_banks(tbuf, tmp_path):
    shutil.copy("tests/backends/xrt/axpy.json", tmp_path)
    xclbin = subprocess.check_output("tests/doubles/xrt/write_xclbin")
    (tmp_path / "design.xclbin").write_bytes(xclbin)
    np.save(tmp_path / "x.npy", np.ones((1, 1024), np.float32))
    flags = [f"--input={name}={tmp_path}/x.npy" for name in ("first", "second")]
    tbuf("run", tmp_path / "axpy.json", "--device=xrt:0", *flags, f"--output=sum={tmp_path}/y.npy")
    assert np.load(tmp_path / "y.npy").shape == (1, 1024)  # Noop mode computes nothing.
