"""Writes the fuzzers' first inputs, in a folder for each under the one that is named."""

import io
import json
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np


def npy(dtype: str, shape: tuple[int, ...], version: int = 1) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, np.zeros(shape, dtype).T, (version, 0))  # type: ignore[no-untyped-call]
    return file.getvalue()


def npz(compression: int, zip64: bool = False) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, array in {"a.npy": npy("<f4", (5,)), "b.npy": npy(">i2", (2, 3))}.items():
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(array)
    return file.getvalue()


def message(*fields: tuple[int, int | bytes]) -> bytes:
    """Protobuf's encoding, for numbers and lengths under 128."""
    return b"".join(
        bytes([number * 8, value])
        if isinstance(value, int)
        else bytes([number * 8 + 2, len(value)]) + value
        for number, value in fields
    )


def safetensors(header: object, data_size: int) -> bytes:
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(data_size)


def nv_tensor(code: int, shape: list[int], data_size: int) -> bytes:
    words = [0x33FF1101, len(shape), code, *shape]
    return struct.pack(f"<{len(words)}i", *words) + bytes(data_size)


def pipeline(image: dict[str, object], fields: dict[str, object]) -> bytes:
    inputs = [{"name": "x", "shape": [1, 2, 2, 3], "dtype": "uint8", "layout": "NHWC", **image}]
    step = {"op": "convert", "inputs": ["x"], "outputs": ["y"], "fields": fields, "tactic": 0}
    return json.dumps({"version": 1, "inputs": inputs, "ops": [step], "outputs": ["y"]}).encode()


SEEDS = {
    "npy": [npy("<f4", (5,)), npy(">i2", (2, 3, 2), 2), npy("V1", (3, 3), 3), npy("?", ())],
    "npz": [npz(zipfile.ZIP_STORED), npz(zipfile.ZIP_DEFLATED), npz(zipfile.ZIP_DEFLATED, True)],
    "pb": [
        message((1, 2), (1, 1), (2, 1), (8, b"x"), (9, bytes(8))),
        message((1, b"\2"), (2, 11), (10, bytes(8)), (10, bytes(8))),
        message((1, 3), (2, 7), (7, b"\1\x81\1"), (7, 5), (14, 0)),
        message((1, 3), (2, 22), (5, b"\x21\3")),
    ],
    "safetensors": [
        safetensors(
            {
                "__metadata__": {"format": "np"},
                "a": {"dtype": "F32", "shape": [2, 1], "data_offsets": [0, 8]},
                "b": {"dtype": "BF16", "shape": [], "data_offsets": [8, 10]},
            },
            10,
        )
    ],
    "tensor": [nv_tensor(3, [2, 3], 24), nv_tensor(4, [], 8), nv_tensor(7, [0, 9], 0)],
    "uri": [b"cpu", b"cpu?pool=1G", b" SIM:1 ? memory=64M & pool=4k", b"sim:0?devices=2"],
    "pipeline": [
        pipeline({}, {"dtype": "float32", "layout": "NCHW", "mean": [1, 2, 3.5], "stddev": 2}),
        pipeline({"shape": [-1, 2, 2, 3], "fix_point": 3}, {"format": "chw4", "dtype": "int4"}),
        pipeline(
            {"scale": [1, 2, 3], "zero_point": [0, 1, 2], "axis": -1},
            {
                "scale": {"type": "float32", "values": 0.5},
                "zero_point": {"type": "int8", "hex": "01"},
                "reverse_channels": True,
            },
        ),
        pipeline({}, {"mean": {"file": "mean.npy", "tensor": "m"}, "dtype": {"path": "p"}}),
    ],
}

for target, seeds in SEEDS.items():
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds):
        (folder / f"seed-{index}").write_bytes(seed)
