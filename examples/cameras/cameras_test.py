"""The example on videos made from a photograph, against Pillow and plain ONNX Runtime."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageOps

FOLDER = Path(os.environ["TBUF_TEST_RESNET"])
LABELS = (FOLDER / "labels.txt").read_text().splitlines()
PHOTOGRAPH = "/usr/share/matplotlib/mpl-data/sample_data/grace_hopper.jpg"
DEVICES = os.environ.get("TBUF_TEST_DEVICES", "cpu sim").split()
FRAMES = 4  # One more than are in flight, so that a round's buffers are used again.
os.environ["GST_REGISTRY"] = os.environ["TEST_TMPDIR"] + "/registry.bin"


def run(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = ["examples/cameras/cameras", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def lines_of(*arguments: object) -> list[str]:
    result = run(FOLDER, *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


def write_video(path: Path, last: Image.Image) -> Path:
    """Only its last frame has the picture, so an answer from an earlier round would be wrong."""
    frames = [Image.new("RGB", last.size, "teal")] * (FRAMES - 1) + [last]
    pipeline = (
        f"fdsrc ! rawvideoparse format=rgb width={last.width} height={last.height} ! videoconvert"
        " ! video/x-raw,format=I420 ! theoraenc quality=63 keyframe-force=1 ! oggmux ! fdsink"
    )
    raw = b"".join(frame.tobytes() for frame in frames)
    with path.open("wb") as file:
        subprocess.run(
            ["gst-launch-1.0", "-q", *pipeline.split()], input=raw, stdout=file, check=True
        )
    return path


def probabilities(pictures: list[Image.Image]) -> np.ndarray:
    boxed = [ImageOps.pad(each, (224, 224), Image.BILINEAR, (114,) * 3) for each in pictures]
    images = (np.stack(boxed) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    feed = {"image": images.transpose(0, 3, 1, 2).astype(np.float32)}
    weights = np.exp(onnxruntime.InferenceSession(FOLDER / "resnet18.onnx").run(None, feed)[0])
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def scene(tmp_path_factory: pytest.TempPathFactory) -> tuple[list[Path], np.ndarray, np.ndarray]:
    """Two videos, their last frames' probabilities, and those of the second one's corners."""
    folder = tmp_path_factory.mktemp("videos")
    wall = Image.new("RGB", (200, 120), "gray")
    portrait = Image.open(PHOTOGRAPH).resize((448, 448))
    corners = [portrait.crop((x, y, x + 280, y + 280)) for y in (0, 168) for x in (0, 168)]
    videos = [write_video(folder / "a wall.ogv", wall), write_video(folder / "grace.ogv", portrait)]
    found = probabilities([wall, portrait, *corners])
    return videos, found[:2], found[2:]


@pytest.mark.parametrize("device", DEVICES)
def test_it_agrees_with_pillow_and_plain_onnx_runtime(device: str, scene: tuple) -> None:
    videos, wholes, corners = scene
    totals, times, wall, portrait = lines_of("--device", device, *videos)
    assert totals.startswith(f"{device}: {2 * FRAMES} frames, ")
    # A GPU is sent the frames, and this ONNX Runtime then works on the host.
    assert totals.endswith(" 0 bytes staged") == (not device.startswith(("cuda", "vulkan")))
    assert float(re.findall(r"([\d.]+) in the network", times)[0]) > 0

    assert float(re.findall(r"wall\.ogv: ([\d.]+)%", wall)[0]) < 20
    label = wholes[1].argmax()
    best = corners[:, label].argmax()
    x, y = 168 * (best % 2), 168 * (best // 2)
    name = LABELS[label]
    found = re.search(rf": ([\d.]+)% {name}, and ([\d.]+)% in 280x280 at \({x}, {y}\)$", portrait)
    assert found, (portrait, name, x, y)
    expected = [100 * wholes[1, label], 100 * corners[best, label]]
    # The video's compression moves these by up to 7 points.
    assert [float(percent) for percent in found.groups()] == pytest.approx(expected, abs=10)


def test_with_no_video_it_watches_four_patterns_alike_on_every_device() -> None:
    lines = lines_of("--rounds", 1)
    assert [line.split(",")[0] for line in lines[::6]] == ["cpu: 4 frames", "sim: 4 frames"]
    assert lines[2:6] == lines[8:12]
    assert len({line.split(": ")[1] for line in lines[2:6]}) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "model's folder"),
        (["missing"], "missing/labels.txt"),
        ([FOLDER, "--rounds", 0], "--rounds"),
        ([FOLDER, "missing.ogv"], "missing.ogv: "),
        ([FOLDER, FOLDER / "labels.txt"], "labels.txt: "),
    ],
)
def test_it_says_what_is_wrong(arguments: list[object], message: str) -> None:
    result = run(*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
