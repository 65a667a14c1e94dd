"""Serves models through the Runner and through plain ONNX Runtime, and prints the ratios.

tools/bench.sh --serving calls it, with the package and examples/decode on PYTHONPATH. Contenders
must agree to the bit. They then take turns in short rounds, and each one's best round counts.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

Request = dict[str, Any]
Row = tuple[str, str, str, float, float | None]

THREADS = 4
CACHED_TOKENS = 1000
TINY = """<ir_version: 8, opset_import: ["": 17]>
tiny (float[n,4] x) => (float[n,4] y) { y = Relu(x) }"""


# The two libraries are imported where they are used, so that a server's memory holds only its own.


def plain_session(model: str | bytes) -> Any:
    import onnxruntime  # type: ignore[import-not-found, import-untyped, unused-ignore]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


def our_runner(model: str | bytes, in_place: dict[str, str] | None = None) -> Any:
    import tensorbuf

    return tensorbuf.Runner(model, "cpu", threads=1, in_place=in_place)


def race(
    title: str, calls: int, rounds: int, target: float | None, *contenders: Callable[[], object]
) -> Row:
    """Takes ours and then theirs. Each makes `calls` calls in a round."""
    best = [float("inf")] * 2
    for _, (index, contender) in itertools.product(range(rounds), enumerate(contenders)):
        start = time.perf_counter()
        contender()
        best[index] = min(best[index], (time.perf_counter() - start) / calls * 1e6)
    return title, f"{best[0]:.1f} µs", f"{best[1]:.1f} µs", best[0] / best[1], target


def race_tiny(title: str, batches: Sequence[int], rounds: int) -> list[Row]:
    import onnx.parser  # type: ignore[import-not-found, unused-ignore]

    model = onnx.parser.parse_model(TINY).SerializeToString()
    runner, session = our_runner(model), plain_session(model)
    random = np.random.default_rng(0)
    requests = [{"x": random.normal(size=(batch, 4)).astype(np.float32)} for batch in batches]
    for request in requests:
        np.testing.assert_array_equal(runner.run(request)["y"], session.run(None, request)[0])

    def ours() -> None:
        for request in requests:
            runner.run(request)["y"]

    def ours_to_numpy() -> None:
        for request in requests:
            runner.run(request)["y"].numpy()

    def theirs() -> None:
        for request in requests:
            session.run(None, request)[0]

    return [
        race(title, len(requests), rounds, 1, ours, theirs),
        race("The same, and `numpy()`", len(requests), rounds, None, ours_to_numpy, theirs),
    ]


def race_decode(rounds: int) -> Row:
    """Both work on the same caches. The binding is made once, which is its quickest use."""
    import tensorbuf
    from decoder_model import CACHES, HEAD_SIZE, HEADS, make_decoder

    model = make_decoder()
    runner, session = our_runner(model, CACHES), plain_session(model)
    random = np.random.default_rng(0)
    shape = (1, HEADS, CACHED_TOKENS + 24, HEAD_SIZE)
    caches = {name: random.normal(size=shape).astype(np.float32) for name in CACHES.values()}
    step: Request = {
        "tokens": np.array([[7]]),
        "last": np.array([CACHED_TOKENS], np.int32),
        "length": np.array(CACHED_TOKENS + 1, np.int32),
    }
    request = step | {name: tensorbuf.from_dlpack(cache) for name, cache in caches.items()}

    binding = session.io_binding()
    for name, array in (step | caches).items():
        binding.bind_input(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    logits = runner.run(request)["logits"].numpy()
    bound = np.zeros_like(logits)
    for name, array in ({"logits": bound} | {key: caches[CACHES[key]] for key in CACHES}).items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(logits, bound)

    def ours() -> None:
        for _ in range(4):
            runner.run(request)["logits"].numpy()

    def theirs() -> None:
        for _ in range(4):
            session.run_with_iobinding(binding)

    title = f"A decode step with {CACHED_TOKENS:,} tokens cached, against in-place IoBinding"
    return race(title, 4, rounds, 1.05, ours, theirs)


def serve(is_ours: bool, requests: int) -> None:
    """Serves MiniLM on several threads, and prints the peak memory in KiB and a checksum."""
    path = os.environ["TBUF_TEST_MINILM"]
    shared = our_runner(path) if is_ours else plain_session(path)

    def work(seed: int) -> float:
        own = shared.clone() if is_ours else shared
        random, total = np.random.default_rng(seed), 0.0
        for _ in range(requests):
            ids = random.integers(1000, 30000, (1, random.integers(8, 129)))
            feed = {"input_ids": ids, "attention_mask": ids // ids, "token_type_ids": ids * 0}
            (result,) = own.run(feed).values() if is_ours else own.run(None, feed)
            total += float(np.asarray(result).sum())
        return total

    with ThreadPoolExecutor(THREADS) as pool:
        checksum = sum(pool.map(work, range(THREADS)))
    status = Path("/proc/self/status").read_text()
    print(status.split("VmHWM:")[1].split()[0], checksum)


def race_memory(requests: int) -> Row:
    ours, theirs = (
        subprocess.check_output(
            [sys.executable, "-B", __file__, f"--serve={who}", f"--requests={requests}"], text=True
        ).split()
        for who in ("ours", "theirs")
    )
    if ours[1] != theirs[1]:
        sys.exit(f"the two servers' results differ: {ours[1]} and {theirs[1]}")
    sizes = [int(printed[0]) / 1024 for printed in (ours, theirs)]
    title = f"Peak memory of {THREADS} threads serving MiniLM, against one shared session"
    return title, f"{sizes[0]:.0f} MiB", f"{sizes[1]:.0f} MiB", sizes[0] / sizes[1], 1.25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500, help="how often each race is run")
    parser.add_argument("--requests", type=int, default=20, help="MiniLM's, for each thread")
    parser.add_argument("--serve", choices=["ours", "theirs"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return serve(arguments.serve == "ours", arguments.requests)

    rounds = max(arguments.rounds, 1)
    rows = [
        race_memory(arguments.requests),
        *race_tiny("A one-node model, against `session.run`", [1] * 200, rounds),
        *race_tiny("That model, on 200 shapes in turn", range(1, 201), rounds),
        race_decode(rounds),
    ]
    print("| Work | Runner | ONNX Runtime | Ratio | At most |\n|---|---|---|---|---|")
    for title, ours, theirs, ratio, target in rows:
        verdict = "" if target is None else f"{target}{', missed' * (ratio > target)}"
        print(f"| {title} | {ours} | {theirs} | {ratio:.2f} | {verdict} |")


if __name__ == "__main__":
    main()
