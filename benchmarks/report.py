"""Turns the benchmarks' JSON into tables of ratios beside their targets."""

import argparse
import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path

OURS = "tensorbuf"

# Nanoseconds, by race and then by contender.
Times = dict[str, dict[str, float]]


# The race, what is measured, what it is compared with, both in words, and the target.
CALLS = [
    ("data", OURS, "VART", "`data(idx)`", "VART's", 50),
    ("create", OURS, "VART", "Create and destroy, pooled", "VART's `HostFlatTensorBuffer`", 4),
    ("create", "among many", OURS, "The same among 100,000 live buffers", "Alone", 0.9),
    ("run", OURS, "ONNX Runtime", "`Runner::run` of a Relu", "ONNX Runtime's bound `Run`", 1),
]

DEVICES = ("cpu", "sim")

GROWTH = {
    "rows": "Rows of a pitched copy that is queued and waited for, from 1,000",
    "queued_rows": "The same, to queue it alone",
    "backlog": "Copies that pile up on one stream, from 100",
    "streams": "Streams with 1,000 copies piled up on each, from 2",
    "events": "Events in a chain between two streams, from 60",
    "items": "Batch items that lie apart, joined and copied, from 300",
    "runner_inputs": "Dynamic inputs of a `Runner`, set one by one, from 100",
    "manager_inputs": "The same of a `BufferManager`",
    "bindings": "Bindings of a new `BufferManager`, each given foreign memory, from 100",
    "wide_job": "Inputs and outputs of a new `Runner` and its job, from 100 of each",
    "int4_saved": "Bytes of strided `int4` saved, from 8 MiB",
}
GROWTH_LIMIT = 15

# The race, the contender that is compared with the idle one, and the two in words.
BUSY = [
    ("scope", "busy", "A `modify` scope on 4 KiB, with 10,000 copies queued elsewhere"),
    ("fill_bytes", "busy", "The same for `fill_bytes`"),
    ("copy", "busy", "The same for `copy_tensor_buffer`"),
    ("copy_from_host", "busy", "The same for `copy_from_host`"),
    ("half_frame", "1 queued", "A copy to a 1080p frame's right half, with 1 queued to its left"),
    ("half_frame", "32 queued", "The same with 32"),
]
BUSY_LIMIT = 2

SANITIZER = {
    "blocking": "Blocking calls on `shared` buffers",
    "stream": "The same, queued on a stream",
    "pitched": "The same, with 64 bytes of padding after each row",
    "manager": "A `BufferManager` on a stream",
}
SANITIZER_SIZES = ("1080p", "4K")
SANITIZER_LIMIT = 5


def read_times(results: Path) -> tuple[Times, str]:
    """Each contender's best time over all repetitions, and the machine in words."""
    document = json.loads(results.read_text())
    times: Times = {}
    for run in document["benchmarks"]:
        race = run["run_name"].partition("/iterations:")[0]
        if run.get("error_occurred"):
            sys.exit(f"{race} failed: {run['error_message']}")
        if run["run_type"] == "iteration":
            best = times.setdefault(race, {})
            for name in run["label"].split(","):
                best[name] = min(best.get(name, run[name]), run[name])
    context = document["context"]
    caches = ", ".join(
        f"{cache['size'] / 2**20:g} MiB of L{cache['level']}"
        for cache in context["caches"]
        if cache["level"] > 1
    )
    machine = f"{context['processor']}, {context['num_cpus']} cores, {caches}"
    return times, f"{machine}, at a load average of {context['load_avg'][0]:.1f}"


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def duration(nanoseconds: float) -> str:
    for unit, size in (("ms", 1e6), ("µs", 1e3)):
        if nanoseconds >= size:
            return f"{nanoseconds / size:.3g} {unit}"
    return f"{nanoseconds:.3g} ns"


def judged(speed_up: float, target: float | None) -> str:
    if target is None:
        return f"{speed_up:.2f}"
    if speed_up >= target:
        return f"{speed_up:.2f} ({round(target, 2):g})"
    return f"**{speed_up:.2f} ({round(target, 2):g}, missed)**"


def call_table(times: Times) -> str:
    rows = []
    for name, measured, other, title, other_title, target in CALLS:
        if race := times.get(f"call/{name}"):
            verdict = judged(race[other] / race[measured], target)
            rows.append([title, duration(race[measured]), other_title, verdict])
    return table(["Call", "Time", "Against", "Speed-up (target)"], rows)


def slowdown(race: dict[str, float] | None, slow: str, base: str, limit: int) -> str:
    """How many times as long `slow` takes as `base`, and then its own time."""
    if race is None:
        return "not run"
    ratio = race[slow] / race[base]
    verdict = f"{ratio:.2f}" if ratio <= limit else f"**{ratio:.2f}, missed**"
    return f"{verdict} ({duration(race[slow])})"


def growth_table(times: Times) -> str:
    def cell(name: str, device: str) -> str:
        return slowdown(times.get(f"growth/{name}/{device}"), "many", "few", GROWTH_LIMIT)

    rows = ([title, *(cell(name, device) for device in DEVICES)] for name, title in GROWTH.items())
    return table(["Ten times as many", *(f"`{device}`" for device in DEVICES)], rows)


def busy_table(times: Times) -> str:
    def cell(name: str, busy: str, device: str) -> str:
        return slowdown(times.get(f"busy/{name}/{device}"), busy, "idle", BUSY_LIMIT)

    rows = ([title, *(cell(name, busy, on) for on in DEVICES)] for name, busy, title in BUSY)
    return table(["While other work is queued", *(f"`{device}`" for device in DEVICES)], rows)


def sanitizer_table(times: Times) -> str:
    def cell(name: str, size: str) -> str:
        return slowdown(times.get(f"sim/{name}/{size}"), "sim", "cpu", SANITIZER_LIMIT)

    rows = ([title, *(cell(name, s) for s in SANITIZER_SIZES)] for name, title in SANITIZER.items())
    return table(["Time on `sim` over time on `cpu`", *SANITIZER_SIZES], rows)


def with_sections(page: str, sections: dict[str, str]) -> str:
    """Replaces what lies between `<!-- NAME -->` and `<!-- end -->`."""
    for name, body in sections.items():
        found = re.search(f"<!-- {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
        if found is None:
            sys.exit(f"the page has no section between <!-- {name} --> and <!-- end -->")
        page = f"{page[: found.start(1)]}\n{body}\n\n{page[found.end(1) :]}"
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="what --benchmark_out wrote")
    parser.add_argument("--page", type=Path, help="a Markdown page whose tables to replace")
    arguments = parser.parse_args()

    times, machine = read_times(arguments.results)
    # Each part of the page names its machine, and stays as it is if it was not measured.
    measured = {race.partition("/")[0] for race in times}
    sections: dict[str, str] = {}
    if measured & {"call", "growth", "busy"}:
        sections |= {
            "machine of calls": f"Measured on: {machine}.",
            "calls": call_table(times),
            "growth": growth_table(times),
            "busy": busy_table(times),
        }
    if "sim" in measured:
        sections["sanitizer"] = f"Measured on: {machine}.\n\n{sanitizer_table(times)}"
    print(*sections.values(), sep="\n\n")
    if arguments.page:
        arguments.page.write_text(with_sections(arguments.page.read_text(), sections))


if __name__ == "__main__":
    main()
