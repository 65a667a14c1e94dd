"""Classifies a folder of pictures on a Dask cluster, with one Runner on each worker.

It prints each picture's path, its class and that class's score, as the results come. The model
takes a float32 batch as NCHW, normalised as for ImageNet, and gives a row of scores for each.

pip install distributed onnxruntime pillow tqdm
"""

# mypy: disable-error-code="import-not-found, import-untyped"

import argparse
import contextlib
import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorbuf
from distributed import (
    Client,
    Nanny,
    Scheduler,
    SpecCluster,
    WorkerPlugin,
    as_completed,
    get_worker,
)
from PIL import Image, ImageOps
from tqdm import tqdm

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".webp"}
MEAN, STDDEV = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]


class Verdict(NamedTuple):
    picture: Path
    best: int = -1
    score: float = 0
    problem: str = ""  # Why the picture could not be read.


class Model(WorkerPlugin):  # type: ignore[misc]
    """Dask unpickles this once on each worker, also on one that joins or restarts later."""

    name = "model"

    def __init__(self, runner: tensorbuf.Runner) -> None:
        self.runner = runner


def classify_batch(pictures: Sequence[Path]) -> list[Verdict]:
    """Runs on a worker."""
    frames, verdicts = {}, []
    for picture in pictures:
        try:
            with Image.open(picture) as image:
                pixels = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
            frames[picture] = tensorbuf.Frame("rgb", pixels)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            verdicts.append(Verdict(picture, problem=str(error)))
    if not frames:
        return verdicts

    runner: tensorbuf.Runner = get_worker().plugins[Model.name].runner
    ((name, wanted),) = runner.inputs.items()
    batch = tensorbuf.Tensor((len(frames), *wanted.shape[1:]), wanted.dtype, runner.device)
    tensorbuf.preprocess(
        frames.values(),
        batch.with_layout("NCHW"),
        fit="crop",
        antialias=True,
        mean=MEAN,
        stddev=STDDEV,
    )
    scores, *_ = runner.run({name: batch}).values()
    for picture, row in zip(frames, scores.numpy(), strict=True):
        verdicts.append(Verdict(picture, int(row.argmax()), float(row.max())))
    return verdicts


def classify(
    client: Client, runner: tensorbuf.Runner, pictures: Sequence[Path], batch: int
) -> Iterator[Verdict]:
    """Dask gives the batches of a worker that dies to the others."""
    client.register_plugin(Model(runner))
    batches = [pictures[first : first + batch] for first in range(0, len(pictures), batch)]
    for done in as_completed(client.map(classify_batch, batches, pure=False)):
        yield from done.result()


def local_cluster(devices: Sequence[str]) -> SpecCluster:
    """Starts a worker process for each device, which only this machine can reach."""
    # Dask opens an HTTP port even with no dashboard, and guesses any address that it is not given.
    private = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    worker = {**private, "nthreads": 2, "silence_logs": logging.ERROR}
    return SpecCluster(
        scheduler={"cls": Scheduler, "options": {**private, "port": 0}},
        workers={
            number: {"cls": Nanny, "options": {**worker, "env": {"TBUF_DEVICE": device}}}
            for number, device in enumerate(devices)
        },
        silence_logs=logging.ERROR,
    )


def load_model(path: Path) -> tensorbuf.Runner:
    # With no device, each worker opens its own TBUF_DEVICE. The pickle carries the model's bytes.
    runner = tensorbuf.Runner(path.read_bytes())
    shapes = [wanted.shape for wanted in runner.inputs.values()]
    match shapes:
        case [(-1 | 1, 3, height, width)] if height > 0 and width > 0:
            return runner
    raise ValueError(f"it must take one input of shape (-1 or 1, 3, height, width), not {shapes}")


def main() -> int:
    parser = argparse.ArgumentParser(description="Classify a folder of pictures on a Dask cluster.")
    parser.add_argument("model", type=Path, help="an .onnx file")
    parser.add_argument("folder", type=Path, help="every worker must see it under the same path")
    parser.add_argument("--batch", type=int, default=16, help="pictures in each task")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--scheduler", help="the address of a cluster that is running")
    where.add_argument(
        "--devices", nargs="+", default=["auto"], help="start a worker here for each of these"
    )
    options = parser.parse_args()
    files = options.folder.resolve().rglob("*")
    pictures = sorted(file for file in files if file.suffix.lower() in SUFFIXES)
    if not pictures:
        parser.error(f"there are no pictures in {options.folder}")
    if options.batch < 1:
        parser.error("--batch must be 1 or more")
    try:
        runner = load_model(options.model)
    except (OSError, ValueError, tensorbuf.Error) as error:
        parser.error(f"cannot use {options.model}: {error}")
    (wanted,) = runner.inputs.values()
    batch = options.batch if wanted.shape[0] == -1 else 1

    unread = 0
    with contextlib.ExitStack() as stack:
        cluster = options.scheduler or stack.enter_context(local_cluster(options.devices))
        client = stack.enter_context(Client(cluster))
        verdicts = classify(client, runner, pictures, batch)
        for verdict in tqdm(verdicts, total=len(pictures), unit="picture", disable=None):
            if verdict.problem:
                unread += 1
                tqdm.write(f"cannot read {verdict.picture}: {verdict.problem}", file=sys.stderr)
            else:
                tqdm.write(f"{verdict.picture}\t{verdict.best}\t{verdict.score:.6g}")
    return 1 if unread else 0


if __name__ == "__main__":
    sys.exit(main())
