"""Draws docs/fits.png from what `preprocess` gives. After `tools/test.sh //tests/core/frame/...`:

cd tests/core/frame && ~/.cache/tensorbuf/onnx/bin/python draw_fits.py
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from resize_bridge import Bridge

SIDE = 144
GAP = 16
BARS = ("#e8e8e8", "#e6c84b", "#58b8c9", "#62a85b", "#b565a7", "#d1564b", "#4a63b5", "#303030")


def scene() -> Image.Image:
    """A 16:9 frame of bars, with a ring that shows any stretching."""
    frame = Image.new("RGB", (1280, 720))
    draw = ImageDraw.Draw(frame)
    for index, colour in enumerate(BARS):
        draw.rectangle((160 * index, 0, 160 * index + 160, 720), colour)
    draw.ellipse((360, 80, 920, 640), outline="white", width=48)
    return frame


def draw_fits(bridge: Bridge) -> Image.Image:
    frame = np.asarray(scene())
    panels = {"frame": bridge.tensorbuf(frame, (SIDE * 16 // 9, SIDE), antialias=True)}
    for fit in ("stretch", "letterbox", "crop"):
        panels[fit] = bridge.tensorbuf(frame, (SIDE, SIDE), fit=fit, antialias=True)
    width = sum(panel.shape[1] + GAP for panel in panels.values()) + GAP
    page = Image.new("RGB", (width, SIDE + 3 * GAP), "white")
    left = GAP
    for title, panel in panels.items():
        page.paste(Image.fromarray(panel), (left, GAP))
        below = (left + panel.shape[1] // 2, SIDE + 2 * GAP)
        ImageDraw.Draw(page).text(below, title, "black", anchor="mm", font_size=14)
        left += panel.shape[1] + GAP
    return page


if __name__ == "__main__":
    root = Path(__file__).resolve().parents[3]
    library = root / "bazel-bin/tests/core/frame/libresize_bridge.so"
    draw_fits(Bridge(str(library))).save(root / "docs/fits.png", optimize=True)
