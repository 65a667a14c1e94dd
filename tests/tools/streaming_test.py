"""Files that the command reads in several pieces."""

import json
import os
import pty
import subprocess

import numpy as np
import pytest

# As float64 this is a little over one piece.
IMAGES = np.random.default_rng(1).integers(0, 256, (7, 451, 451, 3), np.uint8)
MEAN = np.float32([1, 2, 3])


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("", lambda: IMAGES),
        ("--layout NHWC:NCHW --mean 1,2,3", lambda: (IMAGES - MEAN).transpose(0, 3, 1, 2)),
        ("--layout NHWC --reverse-channels", lambda: IMAGES[..., ::-1]),
        ("--layout NHWC:HNWC", lambda: IMAGES.swapaxes(0, 1)),
        ("--scale 1,2,3 --axis -1", lambda: IMAGES * MEAN),
        ("--scale 1,2,3,4,5,6,7 --axis 0", lambda: (IMAGES.T * np.arange(1, 8)).T),
    ],
)
def test_pieces_give_what_the_whole_would(tbuf, flags, expected):
    np.save("in.npy", IMAGES)
    tbuf("convert", "in.npy", "out.npy", "--dtype", "float64", "--device", "sim", *flags.split())
    assert np.array_equal(np.load("out.npy"), expected())


def test_fortran_order_and_four_bits_in_pieces(tbuf):
    np.savez("in.npz", a=np.asfortranarray(IMAGES % 16))
    tbuf("convert", "in.npz", "wide.npy", "--dtype", "int64")
    assert np.array_equal(np.load("wide.npy"), IMAGES % 16)
    # Each row has an odd number of elements, and so has the whole.
    layout = ["--layout", "NHWC", "--reverse-channels"]
    tbuf("convert", "wide.npy", "packed.pb", "--dtype", "uint4", *layout)
    tbuf("convert", "packed.pb", "out.npy", "--dtype", "int64", *layout)
    assert np.array_equal(np.load("out.npy"), IMAGES % 16)


def test_a_terminal_shows_a_bar_and_is_left_clean(tbuf):
    values = np.lib.format.open_memmap("in.npy", "w+", "f4", (9 << 20,))
    values[[0, 5 << 20, -2, -1]] = 1, np.nan, -4, 9
    values.flush()
    for arguments in [["convert", "in.npy", "out.npy"], ["inspect", "out.npy", "--json"]]:
        screen, terminal = pty.openpty()
        printed = subprocess.check_output([tbuf.path, *arguments], stderr=terminal)
        shown = os.read(screen, 4096).decode()
        os.close(screen), os.close(terminal)
        assert "88% [" in shown and "100% [" in shown and "36 of 36 MiB" in shown
        assert shown.endswith("\r\x1b[K") and "\n" not in shown
    [found] = json.loads(printed)
    assert (found["min"], found["max"], found["nans"], found["first"][:2]) == (-4, 9, 1, [1, 0])
