"""The memory that large files take, input past the limits, and a disk that is full."""

import os
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

# A sanitizer's own memory would be counted, so there only the outcome is checked.
SANITIZED = re.search(rb"__[at]san_init", Path(os.environ["TBUF_COMMAND"]).read_bytes())


def measure(tbuf, *arguments):
    """The status, message and peak MiB. A child's peak starts at its parent's, so that is small."""
    script = (
        "import resource, subprocess, sys;"
        "status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode;"
        "print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", script, tbuf.path, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    status, kibibytes = map(int, done.stdout.split())
    return status, done.stderr, kibibytes / 1024


@pytest.mark.skipif(SANITIZED is not None, reason="a sanitizer's own memory would be counted")
@pytest.mark.parametrize("kind", ["C order", "Fortran order", "deflated"])
def test_a_large_file_is_never_whole_in_memory(tbuf, kind):
    source = "in.npz" if kind == "deflated" else "in.npy"
    np.lib.format.open_memmap("in.npy", "w+", ">f8", (4096, 4096), kind == "Fortran order")
    if kind == "deflated":
        with zipfile.ZipFile(source, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write("in.npy")
    Path("out.npy").symlink_to(os.devnull)
    for arguments in [["inspect", source], ["convert", source, "out.npy", "--dtype", "float16"]]:
        status, _, peak = measure(tbuf, *arguments)
        assert status == 0 and peak < 96


def npy(shape):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header


def safetensors(header):
    return struct.pack("<Q", len(header)) + header.encode()


def zip64_end(members):
    record = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, members, members, 0, 0)
    return (
        record
        + struct.pack("<4sIQI", b"PK\6\7", 0, 0, 1)
        + b"PK\5\6"
        + bytes(4)
        + b"\xff" * 12
        + bytes(2)
    )


def keys(count):
    return "{" + ",".join(f'"{index}":{{}}' for index in range(count)) + "}"


def pipeline(shape):
    return f'{{"inputs": [{{"name": "x", "dtype": "int8", "shape": {shape}}}], "ops": []}}'.encode()


# The file's name, its start, the size to which zeros extend it, and what the refusal says.
PAST_THE_LIMITS = [
    ("rank.npy", lambda: npy((1,) * 20_000), 0, "rank 20000"),
    ("header.npy", lambda: b"\x93NUMPY\2\0\0\0\0\x40", 2**30 + 12, "limit is 65535"),
    ("elements.npy", lambda: npy((2**28, 2**29)), 0, "too large"),
    ("short.npy", lambda: npy((2**40,)), 2**30, "truncated"),
    ("header.safetensors", lambda: struct.pack("<Q", 2**30) + b"{", 2**30 + 8, "limit is 8388608"),
    ("nesting.safetensors", lambda: safetensors('{"a":' * 1_000_000), 0, "deeper than 32"),
    ("most.safetensors", lambda: safetensors(keys(319_000)), 0, "needs a string"),
    ("values.safetensors", lambda: safetensors(keys(600_000)), 0, "more than 320000"),
    ("rank.tensor", lambda: struct.pack("<3i", 0x33FF1101, 2**28, 3), 2**31, "rank is 268435456"),
    ("size.pb", lambda: b"\x10\1", 2**31, "limit of 2 GiB"),
    ("rank.pb", lambda: b"\x0a\x80\x80\x80\x80\2", 2**29 + 6, "over 64 sizes"),
    ("members.npz", lambda: zip64_end(2**31), 0, "not a .npz file"),
    ("size.json", lambda: b"{", 2**30, "limit of 16777216"),
    ("nesting.json", lambda: b"[" * 16_000_000, 0, "deeper than 32"),
    ("values.json", lambda: keys(1_000_000).encode(), 0, "more than 250000"),
    ("rank.json", lambda: pipeline([1] * 240_000), 0, "rank 240000"),
    ("elements.json", lambda: pipeline([2**28, 2**29]), 0, "too large"),
]


@pytest.mark.parametrize("case", PAST_THE_LIMITS, ids=lambda case: case[0])
def test_a_refusal_takes_little_memory(tbuf, case):
    name, start, size, says = case
    with open(name, "wb") as file:
        file.truncate(max(size, file.write(start())))
    command = ["run", name, "--output", "y=y.npy"] if name.endswith("json") else ["inspect", name]
    status, message, peak = measure(tbuf, *command)
    assert status == 1 and says in message and len(message) < 500
    assert SANITIZED or peak < 100


def test_a_long_uri_is_refused(tbuf):
    tbuf("check", "sim?" + "a=1&" * 30_000, status=1, says="over 4096 bytes")


def test_a_full_disk_keeps_the_old_file_and_nothing_else(tbuf):
    np.save("in.npy", np.zeros(100_000))
    Path("disk").mkdir()
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=64k none disk && eval "$0"']
    if subprocess.run([*mount, "true"]).returncode != 0:
        pytest.skip("mounting a small disk needs a user namespace")
    script = 'echo old >disk/t.npy; "$1" convert in.npy disk/t.npy; echo $?; ls -A disk; cat disk/*'
    done = subprocess.run([*mount, script, tbuf.path], capture_output=True, text=True)
    assert done.stdout.split() == ["1", "t.npy", "old"]
    assert "'disk/t.npy': No space left on device" in done.stderr
