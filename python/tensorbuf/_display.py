"""A Tensor's repr, which fetches only the values that it shows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tensorbuf import Error, Tensor

Fetch = Callable[[Tensor], NDArray[Any]]


def corners(tensor: Tensor, edge: int, fetch: Fetch) -> NDArray[Any]:
    """Cuts each long axis to its ends, and one index between them for NumPy to print as dots."""
    for axis, size in enumerate(tensor.shape):
        if size > 2 * edge + 1:
            before = (slice(None),) * axis
            ends = tensor[(*before, slice(edge + 1))], tensor[(*before, slice(size - edge, size))]
            return np.concatenate([corners(end, edge, fetch) for end in ends], axis)
    return fetch(tensor)


def represent(tensor: Tensor, heading: str, slices_freely: bool, fetch: Fetch) -> str:
    options = np.get_printoptions()
    try:
        if slices_freely and tensor.size > options["threshold"]:
            values = corners(tensor, options["edgeitems"], fetch)
            text = np.array2string(values, separator=", ", threshold=0)
        else:
            text = np.array2string(fetch(tensor), separator=", ")
    except Error as error:
        return f"<{heading}, unreadable: {error}>"
    return f"<{heading}:\n{text}>" if "\n" in text else f"<{heading}: {text}>"
