"""The serving benchmarks run, and their contenders agree."""

import subprocess
import sys


def test_one_round_gives_every_row():
    report = [sys.executable, "-B", "benchmarks/serving/serving_report.py"]
    printed = subprocess.check_output([*report, "--rounds=1", "--requests=1"], text=True)
    assert (printed.count("MiB"), printed.count("µs")) == (2, 10)
