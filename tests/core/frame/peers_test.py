"""`preprocess` resizes as the real OpenCV and the real Pillow do."""

import numpy as np
import pytest
from draw_fits import GAP, SIDE, draw_fits
from PIL import Image
from resize_bridge import Bridge, Picture

BRIDGE = Bridge("tests/core/frame/libresize_bridge.so")
PHOTOGRAPH = "/usr/share/matplotlib/mpl-data/sample_data/grace_hopper.jpg"

Size = tuple[int, int]

SIZES = [
    ((1920, 1080), (640, 360)),
    ((1920, 1080), (224, 224)),
    ((640, 480), (320, 240)),
    ((333, 217), (416, 271)),
    ((97, 301), (224, 99)),
    ((1001, 999), (13, 7)),
    ((5, 3), (101, 77)),
    ((1, 1), (4, 4)),
]


def noise(size: Size) -> Picture:
    return np.random.default_rng(size).integers(0, 256, (size[1], size[0], 3), np.uint8)


def pillow(picture: Picture, size: Size, filter: str) -> Picture:
    return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling[filter.upper()]))


def difference(ours: Picture, theirs: Picture) -> int:
    return int(np.abs(ours.astype(int) - theirs).max())


@pytest.mark.parametrize("filter", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("source", "size"), SIZES, ids=str)
def test_noise_is_within_a_level_of_opencv(source: Size, size: Size, filter: str) -> None:
    picture = noise(source)
    ours = BRIDGE.tensorbuf(picture, size, filter)
    assert difference(ours, BRIDGE.opencv(picture, size, filter)) <= 1


@pytest.mark.parametrize("filter", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("source", "size"), SIZES, ids=str)
def test_antialiased_noise_is_within_a_level_of_pillow(
    source: Size, size: Size, filter: str
) -> None:
    picture = noise(source)
    ours = BRIDGE.tensorbuf(picture, size, filter, antialias=True)
    assert difference(ours, pillow(picture, size, filter)) <= 1


@pytest.mark.parametrize("size", [(224, 224), (256, 300), (97, 61), (700, 811)], ids=str)
def test_a_bicubic_photograph_is_within_a_level_of_pillow(size: Size) -> None:
    photograph = np.asarray(Image.open(PHOTOGRAPH))
    ours = BRIDGE.tensorbuf(photograph, size, "bicubic", antialias=True)
    assert difference(ours, pillow(photograph, size, "bicubic")) <= 1


def test_the_two_conventions_differ() -> None:
    picture = noise((640, 480))
    ours = BRIDGE.tensorbuf(picture, (99, 99))
    assert difference(ours, pillow(picture, (99, 99), "bilinear")) > 50


def test_the_manuals_picture_is_what_the_library_gives() -> None:
    above_the_titles = slice(GAP + SIDE)
    drawn, saved = np.asarray(draw_fits(BRIDGE)), np.asarray(Image.open("docs/fits.png"))
    assert np.array_equal(drawn[above_the_titles], saved[above_the_titles])
