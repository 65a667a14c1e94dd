"""Trains the classifier on Fashion-MNIST's 60,000 training images, and writes its int8 weights."""

import numpy as np
from numpy.typing import NDArray
from reference import CLASSIFIER, CONVERT, FOLDER, load, predict, quantize
from safetensors.numpy import save_file

HIDDEN, EPOCHS, BATCH = 64, 20, 100
HIDDEN_FIX_POINT = 2  # So hidden values reach 127 / 4.

Floats = NDArray[np.float32]


def fit(inputs: Floats, labels: NDArray[np.uint8]) -> list[Floats]:
    """Softmax regression through one ReLU layer, by gradient descent with momentum."""
    random = np.random.default_rng(1)
    shapes = [(HIDDEN, inputs.shape[1]), (HIDDEN,), (10, HIDDEN), (10,)]
    model = [random.normal(0, 0.03, shape).astype(np.float32) for shape in shapes]
    speeds = [np.zeros_like(part) for part in model]
    for epoch in range(EPOCHS):
        rate = 0.02 * (1 - epoch / EPOCHS)
        for batch in random.permutation(len(inputs)).reshape(-1, BATCH):
            x = inputs[batch]
            hidden = np.maximum(x @ model[0].T + model[1], 0)
            scores = hidden @ model[2].T + model[3]
            error = np.exp(scores - scores.max(axis=1, keepdims=True))
            error /= error.sum(axis=1, keepdims=True)
            error[np.arange(BATCH), labels[batch]] -= 1
            back = (error @ model[2]) * (hidden > 0)
            slopes = [back.T @ x, back.sum(axis=0), error.T @ hidden, error.sum(axis=0)]
            for part, speed, slope in zip(model, speeds, slopes, strict=True):
                speed *= 0.9
                speed -= rate * (slope / BATCH + 2e-4 * part)
                part += speed
    return model


def main() -> None:
    images, labels = load("train")
    input_scale = 2.0 ** CONVERT["fix_point"]
    model = fit(quantize(images).astype(np.float32) / np.float32(input_scale), labels)

    hidden_scale = 2.0**HIDDEN_FIX_POINT
    sum_scale = hidden_scale * 2.0 ** CLASSIFIER["shift"]
    output_scale = 127 / np.abs(model[2]).max()
    weights = {
        "hidden_weights": np.rint(model[0] * sum_scale / input_scale)
        .clip(-127, 127)
        .astype(np.int8),
        # Half a step more, so that the shift rounds.
        "hidden_bias": np.rint((model[1] + 0.5 / hidden_scale) * sum_scale).astype(np.int32),
        "output_weights": np.rint(model[2] * output_scale).astype(np.int8),
        "output_bias": np.rint(model[3] * output_scale * hidden_scale).astype(np.int32),
    }
    save_file(weights, FOLDER / "weights.safetensors")
    images, labels = load("t10k")
    print(f"test accuracy {(predict(images) == labels).mean():.2%}")


if __name__ == "__main__":
    main()
