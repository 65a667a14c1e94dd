"""Runs the frame benchmarks and Pillow in turns, and prints the speed-ups beside their targets.

tools/bench.sh --frames calls it, with benchmarks/ on PYTHONPATH.
"""

import argparse
import os
import subprocess
import tempfile
import timeit
from pathlib import Path

from PIL import Image  # type: ignore[import-not-found, unused-ignore]
from report import OURS, Times, duration, judged, read_times, table, with_sections

OUTPUTS = {"float32": "float32 NCHW", "int8": "int8 NHWC"}

# Each race's title, and the speed-up that it must reach over each peer.
RACES: dict[str, tuple[str, dict[str, float]]] = {
    "1080p_to_640": ("1080p NV12, letterboxed to 640", {"OpenCV": 5, "libyuv": 1}),
    "1080p_to_416": ("1080p NV12, letterboxed to 416", {"OpenCV": 9, "libyuv": 1.5}),
    "4k_to_640": ("4K NV12, letterboxed to 640", {"OpenCV": 9, "libyuv": 1}),
    "crops": ("32 crops of 1080p NV12 to 224", {"OpenCV": 3}),
    "antialiased": ("1080p RGB to 224, antialiased", {"Pillow": 4}),
}


def time_pillow() -> float:
    """The best time of Pillow's resize alone, in nanoseconds."""
    picture = Image.frombytes("RGB", (1920, 1080), os.urandom(1920 * 1080 * 3))
    resize = timeit.Timer(lambda: picture.resize((224, 224), Image.Resampling.BILINEAR))
    return min(resize.repeat(repeat=10, number=1)) * 1e9


def measure(program: Path, rounds: int) -> tuple[Times, str]:
    """Each contender's best time over all rounds, and the machine in words."""
    best: Times = {}
    with tempfile.NamedTemporaryFile() as results:
        for _ in range(rounds):
            # The program fails on a wrong result, which `read_times` then names.
            command = [str(program), f"--benchmark_out={results.name}"]
            subprocess.run(command, capture_output=True, env=os.environ | {"TBUF_THREADS": "1"})
            times, machine = read_times(Path(results.name))
            pillow = time_pillow()
            for output in OUTPUTS:
                times[f"antialiased/{output}"]["Pillow"] = pillow
            for race, contenders in times.items():
                kept = best.setdefault(race, {})
                for name, time in contenders.items():
                    kept[name] = min(kept.get(name, time), time)
    return best, machine


def speed_table(times: Times) -> str:
    rows = []
    for name, (title, targets) in RACES.items():
        for output, output_title in OUTPUTS.items():
            race = times[f"{name}/{output}"]
            ours = race[OURS]
            verdicts = ", ".join(
                f"{judged(race[peer] / ours, target)} {peer}" for peer, target in targets.items()
            )
            over_memcpy = f"{ours / race['memcpy']:.1f}"
            rows.append([title, output_title, duration(ours), verdicts, over_memcpy])
    header = ["Work", "Into", "Time", "Speed-up (target) over", "Time over `memcpy` of the result"]
    return table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built //benchmarks/frames")
    parser.add_argument("--rounds", type=int, default=12, help="how often everything is run")
    parser.add_argument("--page", type=Path, help="a Markdown page whose table to replace")
    arguments = parser.parse_args()

    times, machine = measure(arguments.program, max(arguments.rounds, 1))
    section = f"{speed_table(times)}\n\nMeasured on: {machine}."
    print(section)
    if arguments.page:
        arguments.page.write_text(with_sections(arguments.page.read_text(), {"speed": section}))


if __name__ == "__main__":
    main()
