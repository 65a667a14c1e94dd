"""Generates tokens with a decoder whose KV cache stays in place, on the device of TBUF_DEVICE."""

from typing import Any

import numpy as np
import tensorbuf
from decoder_model import CACHES, HEAD_SIZE, HEADS, make_decoder


def generate(runner: tensorbuf.Runner, prompt: list[int], count: int) -> list[int]:
    empty = tensorbuf.from_dlpack(np.zeros((1, HEADS, len(prompt) + count, HEAD_SIZE), np.float32))
    caches = {name: empty.convert(device=runner.device) for name in CACHES.values()}
    tokens, new = list(prompt), prompt
    for _ in range(count):
        step: dict[str, Any] = {"tokens": [new], "last": [len(tokens) - 1], "length": len(tokens)}
        logits = runner.run({**step, **caches})["logits"].numpy()
        new = [int(logits[0, -1].argmax())]
        tokens += new
    return tokens


def main() -> None:
    runner = tensorbuf.Runner(make_decoder(), in_place=CACHES, threads=1)
    print(*generate(runner, prompt=[1, 2, 3], count=20))
    counted = runner.statistics()["tensors"]
    copied = sum(counted[name]["bytes_staged"] for pair in CACHES.items() for name in pair)
    print(f"{copied} bytes of the cache were copied")


if __name__ == "__main__":
    main()
