"""JPEG and PNG files in `tbuf convert` and `tbuf run`, against Pillow, which makes them."""

import io
import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

NOISE = np.random.default_rng(12).integers(0, 256, (30, 44, 4), np.uint8)
RGB = Image.fromarray(NOISE[..., :3])
RGBA = Image.fromarray(NOISE)
MEAN, STD = np.array([124, 116, 104]), np.array([58, 57, 56])
IMAGENET = ["--mean", "124,116,104", "--std", "58,57,56"]


@pytest.fixture
def converted(tbuf):
    """The tensor that `tbuf convert` makes of a file. `noise.png` is there to be used."""
    RGB.save("noise.png")

    def convert(name, *flags):
        tbuf("convert", name, "out.npy", *flags)
        return np.load("out.npy")

    return convert


def as_viewed(name):
    upright = ImageOps.exif_transpose(Image.open(name)).convert("RGBA")
    return np.asarray(Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright))[
        None, ..., :3
    ]


def assert_within(levels, found, expected):
    assert found.shape == expected.shape
    assert np.abs(found.astype(float) - expected).max() <= levels


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(width, height, depth, colour, rows, interlace=0, last=b""):
    """A file of a kind that Pillow does not write."""
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace))
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + data + last + chunk(b"IEND", b"")


def orientation(code):
    exif = Image.Exif()
    exif[0x0112] = code
    return exif


# ---- Reading ----

FILES = {
    "rgb.png": (RGB, {}),
    "grey.png": (RGB.convert("L"), {}),
    "one_bit.png": (RGB.convert("1"), {}),
    "palette.png": (RGB.quantize(200), {}),
    "palette_of_four.png": (RGB.quantize(4), {"bits": 2}),
    "palette_with_alpha.png": (RGBA.quantize(50), {}),
    "alpha.png": (RGBA, {}),
    "grey_with_alpha.png": (RGBA.convert("LA"), {}),
    "colour_key.png": (RGB, {"transparency": tuple(NOISE[0, 0, :3].tolist())}),
    "baseline.jpg": (RGB, {}),
    "FULL_CHROMA.JPEG": (RGB, {"subsampling": 0}),
    "progressive.jpg": (RGB, {"progressive": True}),
    "restarts.jpg": (RGB, {"restart_marker_rows": 1}),
    "stored_as_rgb.jpg": (RGB, {"keep_rgb": True}),
    "grey.jpg": (RGB.convert("L"), {}),
    "cmyk.jpg": (Image.frombytes("CMYK", RGB.size, NOISE.tobytes()), {}),
    "really_a_png.jpg": (RGB, {"format": "PNG"}),
}


@pytest.mark.parametrize("name", FILES)
def test_reads_as_a_viewer_shows(converted, name):
    picture, options = FILES[name]
    picture.save(name, **options)
    found = converted(name)
    assert found.dtype == np.uint8
    assert_within(0 if name == "rgb.png" else 1, found, as_viewed(name))


@pytest.mark.parametrize(("colour", "channels"), [(0, 1), (2, 3)])
def test_sixteen_bits_are_scaled(converted, colour, channels):
    deep = np.random.default_rng(1).integers(0, 65536, (5, 7, channels)).astype(">u2")
    Path("deep.png").write_bytes(png(7, 5, 16, colour, deep))
    assert_within(0.51, converted("deep.png"), np.broadcast_to(deep / 257, (1, 5, 7, 3)))


def test_an_interlaced_png(converted):
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    rows = [row for y, x, dy, dx in [*passes, (1, 0, 2, 1)] for row in NOISE[y::dy, x::dx, :3]]
    Path("adam7.png").write_bytes(png(44, 30, 8, 2, rows, interlace=1))
    assert_within(0, converted("adam7.png"), NOISE[None, ..., :3])


@pytest.mark.parametrize("name", ["turned.jpg", "turned.png"])
@pytest.mark.parametrize("code", range(10))
def test_exif_turns_it_upright(converted, name, code):
    RGB.save(name, exif=orientation(code))
    found = converted(name)
    assert found.shape == ((1, 44, 30, 3) if 5 <= code <= 8 else (1, 30, 44, 3))
    assert_within(1, found, as_viewed(name))


def test_exif_may_follow_a_pngs_pixels(converted):
    exif = chunk(b"eXIf", orientation(6).tobytes()[6:])
    Path("late.png").write_bytes(png(44, 30, 8, 0, NOISE[..., 0], last=exif))
    assert_within(0, converted("late.png", "--layout", "HW"), np.rot90(NOISE[..., 0], -1))


def test_what_cameras_add_to_a_jpeg_is_ignored(converted):
    whole = encoded(RGB, "JPEG")
    tables = whole.index(b"\xff\xdb")
    Path("padded.jpg").write_bytes(whole[:tables] + b"\0\0" + whole[tables:] + b"a short film")
    assert_within(1, converted("padded.jpg"), as_viewed(io.BytesIO(whole)))


@pytest.mark.parametrize(
    ("kind", "options"), [("PNG", {}), ("JPEG", {}), ("JPEG", {"progressive": True})]
)
def test_a_truncated_picture_is_refused_and_the_old_output_stays(tbuf, kind, options):
    whole = encoded(RGB, kind, **options)
    Path("out.png").write_text("old")
    for size in (10, 100, len(whole) // 2, len(whole) - 30, len(whole) - 1):
        Path("cut.jpg").write_bytes(whole[:size])
        tbuf("convert", "cut.jpg", "out.png", status=1, says=["'cut.jpg'", "truncated"])


def test_a_damaged_picture_is_refused(tbuf):
    jpeg, flipped = encoded(RGB, "JPEG"), bytearray(encoded(RGB, "PNG"))
    flipped[500] ^= 1
    for content, cause in [
        (flipped, "IDAT"),
        (png(44, 31, 8, 0, NOISE[..., 0]), "Not enough image data"),
        (jpeg[:-300] + jpeg[-2:], "Corrupt JPEG data"),
        (b"", "empty"),
        (encoded(RGB, "GIF"), "neither a JPEG nor a PNG"),
    ]:
        Path("bad.png").write_bytes(content)
        tbuf("convert", "bad.png", "out.npy", status=1, says=["cannot decode 'bad.png'", cause])
    tbuf("convert", "missing.png", "out.npy", status=1, says="No such file")


def test_a_picture_past_the_limit_is_refused_from_its_header(tbuf):
    jpeg = encoded(RGB, "JPEG")
    sides = jpeg.index(b"\xff\xc0") + 5
    for content, size in [
        (png(16384, 8193, 8, 2, []), "16384x8193"),
        (png(65537, 1, 8, 2, []), "65537x1"),
        (png(2**31 - 1, 2**31 - 1, 16, 6, []), "2147483647x2147483647"),
        (jpeg[:sides] + struct.pack(">HH", 60000, 50000) + jpeg[sides + 4 :], "50000x60000"),
    ]:
        Path("huge.png").write_bytes(content)
        tbuf("convert", "huge.png", "out.npy", status=1, says=[size, "134217728 pixels"])


def test_a_jpeg_with_endless_scans_is_refused(tbuf):
    whole = encoded(Image.new("L", (8, 8)), "JPEG", progressive=True)
    first = whole.index(b"\xff\xda")
    scan = bytearray(whole[first : whole.index(b"\xff\xc4", first)])
    scan[9] = 0  # A scan that holds all the bits may be repeated.
    Path("slow.jpg").write_bytes(whole[:first] + scan * 501 + whole[-2:])
    tbuf("convert", "slow.jpg", "out.npy", status=1, says="more than 500")


def test_with_a_shape_any_file_is_still_raw(converted):
    found = converted("noise.png", "--shape=-1", "--input-dtype", "uint8")
    assert found.tobytes() == Path("noise.png").read_bytes()


# ---- Fitting ----


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_resizes_and_normalises_as_pillow_and_numpy_do(converted, device):
    flags = ["--size", "16x12", "--antialias", "--layout", "NHWC:NCHW", "--device", device]
    found = converted("noise.png", *flags, *IMAGENET, "--reverse-channels")
    assert found.dtype == np.float32
    expected = np.asarray(RGB.resize((16, 12), Image.BILINEAR))[None, ..., ::-1]
    assert_within(1.5, found.transpose(0, 2, 3, 1) * STD + MEAN, expected)


def test_the_fits_and_the_filter(converted):
    pixels = NOISE[None, ..., :3]
    doubled = converted("noise.png", "--size", "88,60", "--filter", "Nearest")
    assert_within(0, doubled, pixels.repeat(2, 1).repeat(2, 2))
    assert_within(0, converted("noise.png", "--size", "30", "--fit", "crop"), pixels[:, :, 7:37])
    boxed = np.tile([1, 2, 3], (1, 44, 44, 1))
    boxed[:, 7:37] = pixels
    flags = ["--size", "44", "--fit", "letterbox", "--pad", "1,2,3"]
    assert_within(0, converted("noise.png", *flags), boxed)


def test_the_layout_gives_the_axes(converted):
    luma = np.asarray(RGB.convert("L"))
    assert_within(0, converted("noise.png", "--layout", "CHW"), NOISE[..., :3].transpose(2, 0, 1))
    assert_within(1, converted("noise.png", "--layout", "HW"), luma)
    assert_within(1, converted("noise.png", "--layout", "NCHW", "--gray"), luma[None, None])


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        ("noise.png out.npy --size 0x4", 2, "640x480"),
        ("noise.png out.npy --size 1x2x3", 2, "640x480"),
        ("noise.png out.npy --fit zoom", 2, "letterbox"),
        ("noise.png out.npy --filter lanczos", 2, "bicubic"),
        ("noise.png out.npy --pad 256", 2, "0 to 255"),
        ("noise.png out.npy --layout NCHW:NHWC", 2, "own layout"),
        ("noise.png out.npy --layout NC", 1, "H and W"),
        ("noise.png out.npy --mean 1,2", 1, "mean has 2"),
        ("noise.png out.npy --mean 1 --fix-point 3", 1, "--dtype int8"),
        ("noise.png out.jpg", 1, "only as .png"),
        ("noise.png no/out.png", 1, "no/out.png"),
        ("t.npy out.npy --size 4", 2, "--size is for"),
        ("t.npy out.png --antialias", 2, "--antialias is for"),
        ("t.npy out.png", 1, "--layout"),
        ("t.npy out.png --layout WHC --std 0", 1, "--std 0"),
        ("t.npy out.png --layout HCW", 1, "5 channels"),
        ("t.npy out.png --layout HWC --dtype int8", 2, "holds uint8"),
    ],
)
def test_says_which_flag_is_wrong(tbuf, arguments, status, says):
    RGB.save("noise.png")
    np.save("t.npy", np.zeros((3, 5, 3), np.float32))
    tbuf("convert", *arguments.split(), status=status, says=says)


# ---- Writing ----


@pytest.mark.parametrize("flags", [[], ["--reverse-channels"], ["--dtype", "float16"]])
def test_the_flags_that_made_a_tensor_show_it(tbuf, converted, flags):
    flags = [*flags, *IMAGENET, "--layout", "NCHW"]
    converted("noise.png", *flags)
    for source in ("out.npy", "noise.png"):
        tbuf("convert", source, "look.png", *flags)
        assert_within(0, np.asarray(Image.open("look.png")), NOISE[..., :3])


def test_a_png_shows_what_quantising_clips(tbuf, converted):
    flags = [*IMAGENET, "--dtype", "int8", "--fix-point", "7"]
    expected = converted("noise.png", *flags)[0] / 128 * STD + MEAN
    assert expected[..., 0].min() == 124 - 58
    for source in ("out.npy", "noise.png"):
        tbuf("convert", source, "look.png", *flags)
        assert_within(0.51, np.asarray(Image.open("look.png")), expected)


def test_levels_are_rounded_and_clipped_and_a_batch_is_stacked(tbuf):
    np.save("t.npy", np.array([[[[-1, 0.1, 0.999, 7]] * 2], [[[np.nan, 0.25, 1, 0]] * 2]]))
    tbuf("convert", "t.npy", "look.png", "--std", "200")
    expected = [[0, 20, 200, 255]] * 2 + [[0, 50, 200, 0]] * 2
    assert np.asarray(Image.open("look.png")).tolist() == expected

    np.save("mask.npy", np.eye(2, dtype=bool))
    tbuf("convert", "mask.npy", "look.png", "--std", "255")
    assert np.asarray(Image.open("look.png")).tolist() == [[255, 0], [0, 255]]

    np.save("none.npy", np.zeros((0, 4)))
    tbuf("convert", "none.npy", "none.png", status=1, says="cannot hold")


# ---- tbuf run ----


@pytest.fixture
def run(tbuf):
    """Runs a pipeline of one step on `noise.png`."""
    RGB.save("noise.png")

    def run(declared, *flags, op="convert", fields=None, source="noise.png", **expected):
        step = {"op": op, "inputs": ["x"], "outputs": ["y"], "fields": fields or {}}
        Path("p.json").write_text(json.dumps({"inputs": [{"name": "x"} | declared], "ops": [step]}))
        tbuf("run", "p.json", "--input", f"x={source}", "--output", "y=y.npy", *flags, **expected)
        return None if expected else np.load("y.npy")

    return run


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_run_fits_a_picture_to_the_input_as_convert_does(run, converted, device):
    flags = ["--fit", "letterbox", "--filter", "bicubic", "--antialias", "--pad", "9", *IMAGENET]
    made = ["--size", "20x16", "--layout", "NCHW", "--dtype", "int8", "--fix-point", "5"]
    expected = converted("noise.png", *made, *flags)
    for shape, size in [([4, 3, 16, 20], []), ([-1, 3, -1, -1], ["--size", "20x16"])]:
        declared = {"shape": shape, "dtype": "int8", "fix_point": 5}
        assert_within(0, run(declared, *flags, *size, "--device", device), expected)


def test_run_warns_that_an_integer_input_truncates_what_is_normalised(run):
    declared = {"shape": [1, 8, 8, 3], "dtype": "uint8"}
    run(declared, "--std", "255", warns=True, says=["uint8", "--std are truncated"])


def test_run_gives_the_op_preprocess_the_whole_picture(run, converted):
    fields = {"pixel_format": "rgb", "width": 8, "height": 6, "dtype": "uint8", "layout": "NHWC"}
    found = run({"shape": [-1, -1, 3], "dtype": "uint8"}, op="preprocess", fields=fields)
    assert_within(0, found, converted("noise.png", "--size", "8x6"))


def test_run_says_why_a_picture_does_not_fit(run):
    def declared(*shape):
        return {"shape": shape, "dtype": "uint8"}

    run(declared(1, 8, 8, 3), "--size", "8x9", status=1, says="the tensor's height is 8")
    run(declared(1, 3, 8, 3), status=1, says='"layout"')
    run(declared(10), status=1, says="rows, columns")
    np.save("x.npy", np.zeros(10, np.uint8))
    run(declared(10), "--mean", "1", source="x.npy", status=2, says="--mean is for")
