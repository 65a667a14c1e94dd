"""Frame and preprocess, against NumPy and Pillow."""

import gc
import weakref

import numpy as np
import pytest
from PIL import Image
from support import refused, releases_the_gil
from tensorbuf import Frame, Quantization, Runner, Tensor, from_dlpack, preprocess


def noise(*shape):
    """Its rows have a pitch, and begin at an odd address."""
    wider = (shape[0], shape[1] + 5, *shape[2:])
    return np.random.default_rng(sum(shape)).integers(0, 256, wider, np.uint8)[:, 1:-4]


def levels(frame, width=None, height=None, channels=3, device="cpu", **options):
    shape = (height or frame.height, width or frame.width, channels)
    out = Tensor(shape, "uint8", device).with_layout("HWC")
    preprocess([frame], out, **options)
    return out.numpy().astype(int)


def assert_within(most, found, expected):
    assert found.shape == np.shape(expected)
    assert np.abs(found - expected).max() <= most


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_each_rgb_format(device):
    four, three, one = noise(7, 9, 4), noise(7, 9, 3), noise(7, 9)
    for name, plane, expected in [
        ("rgb", three, three),
        ("bgr", three, three[..., ::-1]),
        ("rgba", four, four[..., :3]),
        ("bgra", four, four[..., 2::-1]),
        ("gray", one, np.dstack([one] * 3)),
    ]:
        frame = Frame(name, [from_dlpack(plane).to(device)])
        assert (frame.format, frame.width, frame.height) == (name, 9, 7)
        assert_within(0, levels(frame, device=device), expected)
        assert_within(0, levels(Frame(name, plane), order="bgr"), expected[..., ::-1])


@pytest.mark.parametrize("color", ["bt601", "bt709", "bt601_full", "bt709_full"])
def test_each_yuv_format_and_colour_space(color):
    y, u, v = noise(6, 8), np.full((3, 4), 90, np.uint8), np.full((3, 4), 170, np.uint8)
    red, blue = (0.299, 0.114) if "601" in color else (0.2126, 0.0722)
    luma, gain = (y * 1.0, 1) if "full" in color else ((y - 16.0) * 255 / 219, 255 / 224)
    r, b = luma + 2 * (1 - red) * 42 * gain, luma - 2 * (1 - blue) * 38 * gain
    expected = np.dstack([r, (luma - red * r - blue * b) / (1 - red - blue), b]).clip(0, 255)
    chroma = np.tile(np.uint8([90, 170]), (6, 4))
    for name, planes in [
        ("nv12", [y, np.dstack([u, v])]),
        ("nv21", [y, np.dstack([v, u])]),
        ("i420", (y, u, v)),
        ("yuyv", [np.dstack([y, chroma])]),
        ("uyvy", [np.dstack([chroma, y])]),
    ]:
        frame = Frame(name, planes, color=color)
        assert frame.color == color
        assert_within(1, levels(frame), expected)


def test_resizes_as_pillow_does():
    pixels = noise(60, 90, 3)
    frame, picture = Frame("rgb", [pixels]), Image.fromarray(pixels)
    assert_within(
        1.5, levels(frame, 25, 17, antialias=True), picture.resize((25, 17), Image.BILINEAR)
    )
    assert_within(0, levels(frame, 30, 20, filter="nearest"), pixels[1::3, 1::3])
    assert_within(1, levels(frame, channels=1)[..., 0], picture.convert("L"))


def test_a_batch_of_a_frame_and_a_crop_is_letterboxed_normalised_and_mapped_back():
    pixels = noise(8, 16, 3)
    frame = Frame("rgb", [pixels])
    out = np.full((3, 3, 16, 16), np.float32(-1))
    mean = np.array([1, 2, 3])
    frames = (each for each in [frame, frame.crop(*np.array([3, 1, 2, 4]))])
    whole, part = preprocess(
        frames, out, fit="letterbox", filter="nearest", pad=(7, 8, 9), mean=mean, stddev=4
    )
    expected = np.tile([7, 8, 9], (2, 16, 16, 1))
    expected[0, 4:12] = pixels
    expected[1, :, 4:12] = pixels[1:5, 3:5].repeat(4, 0).repeat(4, 1)
    assert_within(0, out[:2].transpose(0, 2, 3, 1), (expected - mean) / 4)
    assert (out[2] == -1).all()

    assert (whole.source, whole.target) == ((0, 0, 16, 8), (0, 4, 16, 8))
    assert part.to_source(6, 2) == (0.5, 0.5)
    assert whole.to_source(1.5, 0, 3, 6) == whole.to_source(np.float32([1.5, 0, 3, 6]))
    assert repr(frame.crop(*whole.to_source((1.5, 0, 3, 6)))) == "<Frame rgb 4x2 at (1, 0) of 16x8>"
    assert preprocess(frame, out, fit="letterbox") == [whole] != [part]
    assert preprocess([], out) == []


def test_the_output_gives_the_quantisation():
    pixels = noise(4, 5, 3)
    out = Tensor((1, 4, 5, 3), "int8", "sim").with_quantization(Quantization.affine(1, -128))
    preprocess([Frame("rgb", [pixels])], out)
    assert_within(0, out.numpy()[0], pixels.astype(int) - 128)


def test_a_crop_shares_its_planes_and_keeps_them_alive():
    pixels = np.zeros((4, 4), np.uint8)
    watched = weakref.ref(pixels)
    crop = Frame("gray", [pixels]).crop(1, 1, 2, 2)
    pixels[:] = 9
    del pixels
    gc.collect()
    assert watched() is not None and (levels(crop) == 9).all()
    del crop
    assert watched() is None


def test_a_pillow_picture_is_read_only_and_will_do():
    assert (levels(Frame("rgb", np.asarray(Image.new("RGB", (4, 2), "red")))) == [255, 0, 0]).all()


def test_it_releases_the_gil():
    frames, out = [Frame("rgb", [noise(480, 640, 3)])], Tensor((1, 3, 320, 320), "float32", "cpu")
    assert releases_the_gil(lambda: preprocess(frames, out))


def test_the_op_reads_pitched_arrays_in_place():
    y, uv = noise(10, 12), noise(5, 6, 2)
    fields = {"pixel_format": "nv12", "width": 7, "height": 4, "dtype": "uint8", "layout": "HWC"}
    inputs = [{"name": "y", "shape": [-1, -1]}, {"name": "uv", "shape": [-1, -1, 2]}]
    step = {"op": "preprocess", "inputs": ["y", "uv"], "outputs": ["x"], "fields": fields}
    runner = Runner({"inputs": [i | {"dtype": "uint8"} for i in inputs], "ops": [step]}, "cpu")
    found = runner.run({"y": y, "uv": uv})["x"].numpy()
    assert_within(0, found, levels(Frame("nv12", [y, uv]), 7, 4))
    assert runner.statistics()["bytes_staged"] == 0


def test_wrong_frames_are_refused():
    y = noise(6, 8)
    for code, words, make in [
        ("invalid_argument", "unknown pixel format 'yuv'", lambda: Frame("yuv", [y])),
        ("invalid_argument", "unknown color space", lambda: Frame("gray", [y], "srgb")),
        ("invalid_argument", "2 planes", lambda: Frame("nv12", [y])),
        ("invalid_argument", "missing", lambda: Frame("nv12", [])),
        ("invalid_argument", r"\[3, 4, 2\]", lambda: Frame("nv12", [y, noise(2, 4, 2)])),
        ("invalid_argument", "must be uint8", lambda: Frame("gray", [y.astype("f4")])),
        ("invalid_argument", "follow each other", lambda: Frame("gray", [y[:, ::2]])),
        ("out_of_range", "outside", lambda: Frame("gray", [y]).crop(4, 0, 5, 1)),
    ]:
        with refused(code, words):
            make()
    for planes in (3, [[1, 2]]):
        with pytest.raises(TypeError, match="array"):
            Frame("gray", planes)


def test_a_wrong_call_writes_nothing():
    frame, out = Frame("gray", [noise(6, 8)]), np.zeros((1, 3, 4, 4), np.float32)
    for words, frames, options in [
        ("2 frames", [frame, frame], {}),
        ("letterbox", [frame], {"fit": "pad"}),
        ("pad 0.5", [frame], {"pad": 0.5}),
        ("pad has 2", [frame], {"pad": [1, 2]}),
        ("mean has 2", [frame], {"mean": [1, 2]}),
    ]:
        with refused("invalid_argument", words):
            preprocess(frames, out, **options)
    for frames in (noise(6, 8), [frame, None], 3):
        with pytest.raises(TypeError, match="Frame"):
            preprocess(frames, out)
    assert not out.any()
