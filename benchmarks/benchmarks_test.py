"""The benchmarks run, their outputs are right, and the report says what was measured."""

import json
import subprocess
import sys
from pathlib import Path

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


def test_a_short_run_fills_the_page(tmp_path):
    results, page = tmp_path / "results.json", tmp_path / "page.md"
    races = "--benchmark_filter=call/|(growth|busy)/[^i]|/items/|sim/.*/1080p"
    subprocess.run(["benchmarks/benchmarks", races, f"--benchmark_out={results}"], check=True)
    page.write_text(PAGE.read_text())

    printed = report(results, "--page", page)
    assert printed.returncode == 0, printed.stderr
    assert "ONNX Runtime's bound `Run`" in printed.stdout
    assert all(line in page.read_text() for line in printed.stdout.splitlines())
    assert page.read_text().count("\n## ") == PAGE.read_text().count("\n## ")
    assert PAGE.read_text().startswith(page.read_text().split("\n## Calls\n")[0])


def test_the_best_times_are_held_to_the_targets(tmp_path):
    results = write_results(
        tmp_path / "results.json",
        run_of("growth/events/cpu", few=10, many=150),
        run_of("growth/events/cpu", few=20, many=900),
        run_of("growth/events/sim", few=10, many=151),
        run_of("busy/scope/cpu", idle=100, busy=210),
    )
    printed = report(results).stdout
    assert "| 15.00 (150 ns) | **15.10, missed** (151 ns) |" in printed
    assert "| **2.10, missed** (210 ns) | not run |" in printed


def test_a_wrong_output_fails_the_report(tmp_path):
    failed = run_of("call/data") | {"error_occurred": True, "error_message": "a wrong address"}
    printed = report(write_results(tmp_path / "results.json", failed))
    assert (printed.returncode, printed.stderr) == (1, "call/data failed: a wrong address\n")
