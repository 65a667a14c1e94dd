"""The benchmarks run, their outputs are right, and the report says what was measured."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

PAGE = Path("docs/performance.md")


def report(*arguments):
    command = [sys.executable, "-B", "benchmarks/report.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def write_results(path, *runs):
    context = {"processor": "Z80", "num_cpus": 1, "caches": [], "load_avg": [0]}
    path.write_text(json.dumps({"context": context, "benchmarks": runs}))
    return path


def run_of(race, **times):
    name = f"{race}/iterations:2"
    return {"run_name": name, "run_type": "iteration", "label": ",".join(times), **times}


def test_a_short_run_fills_the_page_and_the_chart(tmp_path):
    results, page, chart = (tmp_path / name for name in ("results.json", "page.md", "chart.svg"))
    races = "--benchmark_filter=/224/|call/|matrix/.*/uint8/float16|(growth|busy)/[^i]|/items/"
    races += "|sim/.*/1080p"
    subprocess.run(["benchmarks/benchmarks", races, f"--benchmark_out={results}"], check=True)
    page.write_text(PAGE.read_text())

    printed = report(results, "--page", page, "--chart", chart)
    assert printed.returncode == 0, printed.stderr
    assert "ONNX Runtime's bound `Run`" in printed.stdout
    assert all(line in page.read_text() for line in printed.stdout.splitlines())
    assert page.read_text().count("\n## ") == PAGE.read_text().count("\n## ")
    assert any("tensorbuf" in text for text in ElementTree.parse(chart).getroot().itertext())


def test_the_best_times_are_held_to_the_targets(tmp_path):
    results = write_results(
        tmp_path / "results.json",
        run_of("copy/to_fix_point/224", tensorbuf=10, memcpy=20, OpenCV=30, oneDNN=13),
        run_of("copy/to_fix_point/224", tensorbuf=50, memcpy=20, OpenCV=12, oneDNN=13),
        run_of("copy/to_fix_point/1080p", tensorbuf=10, memcpy=20, OpenCV=30, oneDNN=13),
        run_of("matrix/none/int8/uint8", tensorbuf=31, memcpy=10),
        run_of("matrix/none/int8/int8", tensorbuf=11, memcpy=10),
        run_of("growth/events/cpu", few=10, many=150),
        run_of("growth/events/sim", few=10, many=151),
        run_of("busy/scope/cpu", idle=100, busy=210),
    )
    printed = report(results).stdout
    assert "| **1.20 (1.4, missed)** OpenCV | 1.30 (1.15) oneDNN | not run |" in printed
    assert "| None | 2.10 | 3.10, int8 to uint8 | **1 of 2, missed** |" in printed
    assert "| 15.00 (150 ns) | **15.10, missed** (151 ns) |" in printed
    assert "| **2.10, missed** (210 ns) | not run |" in printed


def test_a_run_of_calls_leaves_the_copies_as_they_are(tmp_path):
    results = write_results(tmp_path / "results.json", run_of("busy/scope/cpu", idle=1, busy=1))
    page, chart = tmp_path / "page.md", tmp_path / "chart.svg"
    page.write_text(PAGE.read_text())
    assert report(results, "--page", page, "--chart", chart).returncode == 0
    copies, calls = page.read_text().split("\n## Calls\n")
    assert PAGE.read_text().startswith(copies)
    assert "Z80" in calls
    assert not chart.exists()


def test_a_wrong_output_fails_the_report(tmp_path):
    failed = run_of("call/data") | {"error_occurred": True, "error_message": "a wrong address"}
    printed = report(write_results(tmp_path / "results.json", failed))
    assert (printed.returncode, printed.stderr) == (1, "call/data failed: a wrong address\n")
