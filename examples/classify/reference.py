"""The classifier's arithmetic in NumPy, which every device must match exactly."""

import gzip
import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

FOLDER = Path(__file__).parent
DATASET = Path("/usr/share/datasets/fashion-mnist")
CONVERT, CLASSIFIER = (
    op["fields"] for op in json.loads((FOLDER / "pipeline.json").read_text())["ops"]
)


def load(part: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The images, one to a row, and the labels of "train" or "t10k"."""

    def read(name: str, header: int) -> NDArray[np.uint8]:
        contents = gzip.decompress((DATASET / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(contents, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 28 * 28), read("labels-idx1", 8)


def quantize(images: NDArray[np.uint8]) -> NDArray[np.int8]:
    """What the pipeline's convert step gives."""
    factor = np.float32(1) / np.float32(CONVERT["stddev"])
    real = (images.astype(np.float32) - np.float32(CONVERT["mean"])) * factor
    rounded = np.floor(real.astype(np.float64) * 2 ** CONVERT["fix_point"] + 0.5)
    result: NDArray[np.int8] = rounded.clip(-128, 127).astype(np.int8)
    return result


def predict(images: NDArray[np.uint8]) -> NDArray[np.int32]:
    # float64 holds these integers exactly, and multiplies them much faster.
    model = {k: v.astype(np.float64) for k, v in load_file(FOLDER / "weights.safetensors").items()}
    sums = quantize(images) @ model["hidden_weights"].T + model["hidden_bias"]
    hidden = np.floor(sums / 2 ** CLASSIFIER["shift"]).clip(0, 127)
    scores = hidden @ model["output_weights"].T + model["output_bias"]
    labels: NDArray[np.int32] = scores.argmax(axis=1).astype(np.int32)
    return labels
