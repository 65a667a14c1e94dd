import resource
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy


@pytest.fixture
def convert(tbuf):
    def run(array, *flags, **expected):
        np.save("in.npy", array)
        tbuf("convert", "in.npy", "out.npy", *flags, **expected)
        return None if expected else np.load("out.npy")

    return run


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_an_image_is_normalised_and_permuted(convert, device):
    image = np.random.default_rng(1).integers(0, 256, (2, 5, 7, 3), np.uint8)
    mean, std = np.float32([124, 116, 104]), np.float32([58, 57.5, 57])
    flags = ["--layout", "NHWC:NCHW", "--mean", "124,116,104", "--std", "58,57.5,57"]
    for source, more in [(image, []), (image[..., ::-1], ["--reverse-channels"])]:
        result = convert(image, "--device", device, "--dtype", "float32", *flags, *more)
        assert np.array_equal(result, ((source - mean) * (1 / std)).transpose(0, 3, 1, 2))


def test_quantisation_describes_an_integer_output_else_the_input(convert):
    values = np.float32([0.75, -0.75, 1.25, -1.25, 100, -100])
    assert convert(values, "--dtype=int8", "--fix-point=1").tolist() == [2, -1, 3, -2, 127, -128]
    assert convert(np.int8([-1]), "--dtype", "float32", "--fix-point", "3").tolist() == [-0.125]
    assert convert(np.int8([3]), "--dtype", "float32", "--fix-point", "-2").tolist() == [12]
    affine = ["--scale", "0.5", "--zero-point", "10"]
    assert convert(values, "--dtype", "uint8", *affine).tolist() == [12, 8, 12, 8, 210, 0]
    assert convert(np.uint8([12]), "--dtype", "float32", *affine).tolist() == [1]


def test_several_scales_take_the_axis_else_the_channels_else_axis_1(convert):
    eights, flags = np.full((2, 2), 8, np.float32), ["--dtype", "int8", "--scale", "1,2"]
    assert convert(eights, *flags).tolist() == [[8, 4], [8, 4]]
    assert convert(eights, *flags, "--axis", "-2").tolist() == [[8, 8], [4, 4]]
    assert convert(eights, *flags, "--layout", "WC:CW").tolist() == [[8, 8], [4, 4]]
    assert convert(eights, *flags, "--zero-point", "-1,1").tolist() == [[7, 5], [7, 5]]


def test_normalising_into_the_inputs_integers_warns(convert):
    pixels, flags = np.uint8([10, 128, 255]), ["--mean", "124", "--std", "58"]
    convert(pixels, *flags, warns=True, says=["uint8", "--dtype float32"])
    assert (
        np.load("out.npy").tolist()
        == convert(pixels, *flags, "--dtype=uint8").tolist()
        == [0, 0, 2]
    )
    assert convert(pixels, *flags, "--fix-point=4").tolist() == [0, 1, 36]


def test_reversing_four_channels_moves_the_alpha_too(convert):
    rgba = np.uint8([[1, 2, 3, 4]])
    assert convert(rgba, "--layout", "WC", "--reverse-channels").tolist() == [[4, 3, 2, 1]]


def test_flags_as_people_type_them(convert):
    flags = ["--dtype", " Float32", "--layout", "nc : CN", "--device", " SIM "]
    result = convert(np.uint8([[4, 8]]), *flags, "--mean", "[+1, 2.]", "--std", "(.5e0,)")
    assert result.tolist() == [[6], [12]]
    assert convert(np.int16([1024]), "--dtype", "float32", "--fix-point", "010").tolist() == [1]


@pytest.mark.parametrize(
    "flags, says",
    [
        (["--dtype", "float"], "float32"),
        (["--layout", "NHWC:NCH"], "same letters"),
        (["--mean", "1;2"], "'1;2' is not a number"),
        (["--mean", "1,,2"], "not a number"),
        (["--std", "nan"], "out of range"),
        (["--mean", ""], "a number is needed"),
        (["--fix-point", "1.5"], "whole number"),
        (["--fix-point", "1", "--scale", "1"], "excludes"),
        (["--zero-point", "1"], "requires --scale"),
        (["--dtype", "int8", "--dtype", "int16"], "--dtype"),
        (["--shape", "2,3"], "raw binary"),
        (["--frobnicate"], "--frobnicate"),
    ],
)
def test_wrong_usage(convert, flags, says):
    convert(np.ones((2, 3), np.float32), *flags, status=2, says=says)


@pytest.mark.parametrize(
    "flags, says",
    [
        (["--layout", "NHWC:NCHW"], "rank is 2"),
        (["--mean", "1,2,3"], "--layout"),
        (["--layout", "NC", "--mean", "1,2"], "mean"),
        (["--std", "0"], "std"),
        (["--fix-point", "1"], "--dtype int8"),
        (["--dtype", "int8", "--scale", "0"], "scale"),
        (["--dtype", "int8", "--scale", "1,2"], "2 scales"),
        (["--dtype", "uint8", "--scale", "1", "--zero-point", "-1"], "does not fit"),
        (["--input-dtype", "int8"], "int8 was expected"),
        (["--device", "tpu"], "tpu"),
    ],
)
def test_a_failure_keeps_the_old_output(convert, flags, says):
    Path("out.npy").write_text("old")
    convert(np.ones((2, 3), np.float32), *flags, status=1, says=says)


def test_files_that_need_more_said(tbuf):
    Path("a.bin").write_bytes(bytes(range(6)))
    tbuf("convert", "a.bin", "b.npy", status=2, says=["--shape", "--input-dtype"])
    tbuf("convert", "a.bin", "b.npy", "--shape", "2x3", "--input-dtype", "uint8")
    assert np.load("b.npy").tolist() == [[0, 1, 2], [3, 4, 5]]
    tbuf("convert", "b.npy", "c.gif", status=1, says=["c.gif", ".safetensors"])
    safetensors.numpy.save_file({"x": np.ones(1), "y": np.ones(1)}, "two.safetensors")
    tbuf("convert", "two.safetensors", "c.npy", status=1, says="--tensor: 'x', 'y'")


@pytest.mark.parametrize("output", ["missing/a.npy", "missing/a.png", "folder.npy"])
def test_an_output_that_cannot_be_written_is_found_before_the_input_is_read(tbuf, output):
    Path("folder.npy").mkdir()
    tbuf("convert", "absent.npy", output, status=1, says=f"cannot write '{output}'")


def test_in_place_and_past_the_file_size_limit(tbuf):
    np.save("a.npy", np.arange(1000, dtype=np.int16))
    tbuf("convert", "a.npy", "a.npy", "--dtype", "int32")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    tbuf("convert", "a.npy", "a.npy", status=1, says="too large", preexec_fn=limit)
    assert np.load("a.npy").tobytes() == np.arange(1000, dtype=np.int32).tobytes()
