"""The subcommands that only print, and the command as a whole."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy


def test_version_help_and_wrong_usage(tbuf):
    assert re.fullmatch(r"tbuf \d+\.\d+\.\d+\n", tbuf("--version"))
    for name in ["devices", "run", "convert", "inspect", "check", "bench"]:
        assert name in tbuf("--help")
        assert f"tbuf {name}" in tbuf(name, "--help")
    tbuf(status=2, says="devices, run")
    tbuf("frobnicate", status=2, says="frobnicate")
    tbuf("check", status=2, says="required")
    assert tbuf("devices", "extra", status=2, says="extra") == ""


def test_output_that_cannot_be_written_is_a_failure(tbuf):
    Path("out").touch()
    with open("out") as read_only:
        tbuf("devices", stdout=read_only, status=1, says="standard output")


def test_devices_lists_unusable_backends_with_the_reason(tbuf, tmp_path, monkeypatch):
    Path("libtbuf_backend_broken.so").write_text("not a library")
    monkeypatch.setenv("TBUF_PLUGIN_PATH", str(tmp_path))
    found = {item["backend"]: item for item in json.loads(tbuf("devices", "--json"))}
    assert (found["cpu"]["uri"], found["cpu"]["available"]) == ("cpu", True)
    assert found["sim"]["available"] and not found["broken"]["available"]
    assert "libtbuf_backend_broken.so" in found["broken"]["reason"]
    assert re.search(r"^broken +unavailable .*broken\.so", tbuf("devices"), re.MULTILINE)


def test_inspect_gives_exact_ranges_and_first_values(tbuf):
    arrays = {
        "floats": np.float32([np.nan, 0.1, -np.inf, 3, 4, 5, 6]),
        "large": np.uint64([2**64 - 1, 2**63]),
        "long": np.arange(-5, 200_000, dtype=np.int32)[::-1].copy(),
        "none": np.zeros((0, 4), np.float16),
    }
    safetensors.numpy.save_file(arrays, "t.safetensors")
    found = {item["name"]: item for item in json.loads(tbuf("inspect", "t.safetensors", "--json"))}
    assert found["floats"] == {
        **{"name": "floats", "dtype": "float32", "shape": [7], "bytes": 28, "nans": 1},
        **{"min": "-inf", "max": 6, "first": ["nan", 0.1, "-inf", 3, 4, 5]},
    }
    assert (found["large"]["min"], found["large"]["max"]) == (2**63, 2**64 - 1)
    assert (found["long"]["min"], found["long"]["max"]) == (-5, 199_999)
    assert (found["none"]["shape"], found["none"]["min"]) == ([0, 4], None)
    assert tbuf("inspect", "t.safetensors", "--tensor", "floats").splitlines() == [
        "NAME    DTYPE    SHAPE  RANGE             FIRST VALUES",
        "floats  float32  [7]    -inf to 6, 1 NaN  nan, 0.1, -inf, 3, 4, 5, ...",
    ]


def test_inspect_shows_the_tensors_beside_an_unsupported_one(tbuf):
    safetensors.numpy.save_file({"deep": np.ones((1,) * 9), "flat": np.ones(2)}, "t.safetensors")
    assert "1 to 1" in tbuf("inspect", "t.safetensors", status=1, says=["'deep'", "rank 9"])


def test_names_stay_text(tbuf):
    name = 'é"\\\x1b[2J\n\x9b\x7f'
    safetensors.numpy.save_file({name: np.ones(1)}, "t.safetensors")
    assert json.loads(tbuf("inspect", "t.safetensors", "--json"))[0]["name"] == name
    escaped = 'é"\\\\x1b[2J\\x0a\\u009b\\x7f'
    assert escaped in tbuf("inspect", "t.safetensors")
    tbuf("inspect", "t.safetensors", "--tensor", "x", status=1, says=escaped)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_check_passes_a_sound_backend(tbuf, device):
    *results, total = tbuf("check", device).splitlines()
    passed = sum(line.startswith("passed") for line in results)
    skipped = sum(not line.startswith(("passed", "n/a")) for line in results)
    assert passed > 10 and f"{passed} passed, 0 failed, {skipped} skipped" in total


def test_check_takes_a_peer_and_a_part_of_a_name(tbuf):
    alone = tbuf("check", "sim", "--only", "two devices")
    assert alone.count("n/a ") == 2 and "--peer" in alone and "0 passed, 0 failed, 0 sk" in alone
    assert "2 passed, 0 failed" in tbuf("check", "sim", "--only", "two devices", "--peer", "sim:1")
    tbuf("check", "sim", "--only", "nonsense", status=1, says="no check's name contains 'nonsense'")


def test_check_names_a_check_that_hangs(tbuf):
    flags = ["--time-limit", "1", "--only", "device: fills"]
    tbuf("check", "planted:waits_hang", *flags, status=1, says="'device: fills' has not ended")


def test_check_fails_a_backend_whose_sync_does_nothing(tbuf):
    assert re.search(
        "^FAILED .*sync", tbuf("check", "planted:no_flush", status=1, says="fails"), re.MULTILINE
    )
    tbuf("check", "tpu", status=1, says="tpu")


def test_bench_reports_rates_that_agree_with_its_times(tbuf):
    report = json.loads(tbuf("bench", "sim?memory=8M", "--seconds", "0", "--json"))
    small = {row["name"]: row for row in report["results"] if row["shape"] == [1, 224, 224, 3]}
    large = {row["name"]: row for row in report["results"] if row["shape"] != [1, 224, 224, 3]}
    for name in ["sync_for_read", "copy host to device", "float32 to fix-point int8"]:
        row = small[name]
        assert row["bytes_per_second"] * row["seconds"] == pytest.approx(224 * 224 * 3 * 4)
        assert row["time_over_memcpy"] * small["memcpy"]["seconds"] == pytest.approx(row["seconds"])
        assert "skipped" in large[name]
    assert small["allocate and free, device"]["seconds"] > 0
    assert "GB/s" in tbuf("bench", "sim?memory=1M", "--seconds", "0")
    tbuf("bench", "cpu", "--seconds", "-1", status=2, says="--seconds")
