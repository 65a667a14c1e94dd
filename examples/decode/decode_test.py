"""The example gives the tokens of plain ONNX Runtime with a cache that is copied as it grows."""

import decode
import numpy as np
import onnxruntime
import pytest
import tensorbuf
from decoder_model import CACHES, HEAD_SIZE, HEADS, make_decoder


def reference_tokens(prompt, count):
    session = onnxruntime.InferenceSession(make_decoder())
    caches = [np.zeros((1, HEADS, 0, HEAD_SIZE), np.float32)] * len(CACHES)
    tokens, new = list(prompt), prompt
    for _ in range(count):
        length = np.array(len(tokens), np.int32)
        step = {"tokens": [new], "last": [len(tokens) - 1], "length": length}
        logits, *caches = session.run(None, step | dict(zip(CACHES.values(), caches, strict=True)))
        new = [int(logits[0, -1].argmax())]
        tokens += new
    return tokens


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_the_tokens_are_right_and_the_cache_is_never_copied(device, monkeypatch, capsys):
    monkeypatch.setenv("TBUF_DEVICE", device)
    assert tensorbuf.Device().backend == device
    decode.main()
    tokens, copied = capsys.readouterr().out.splitlines()
    wanted = reference_tokens([1, 2, 3], 20)
    assert len(set(wanted)) > 6
    assert [int(token) for token in tokens.split()] == wanted
    assert copied == "0 bytes of the cache were copied"
