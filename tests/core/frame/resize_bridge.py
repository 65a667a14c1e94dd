"""Calls libresize_bridge.so on RGB arrays of [H, W, 3] bytes."""

import ctypes

import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]


class Bridge:
    def __init__(self, library: str) -> None:
        self._library = ctypes.CDLL(library)

    def tensorbuf(
        self,
        picture: Picture,
        size: tuple[int, int],
        filter: str = "bilinear",
        fit: str = "stretch",
        antialias: bool = False,
    ) -> Picture:
        options = filter.encode(), fit.encode(), antialias
        return self._resize("resize_with_tensorbuf", picture, size, *options)

    def opencv(self, picture: Picture, size: tuple[int, int], filter: str) -> Picture:
        return self._resize("resize_with_opencv", picture, size, filter == "bicubic")

    def _resize(
        self, function: str, picture: Picture, size: tuple[int, int], *options: bytes | bool
    ) -> Picture:
        width, height = size
        source = np.ascontiguousarray(picture)
        result = np.empty((height, width, 3), np.uint8)
        sides = source.ctypes, *source.shape[:2], result.ctypes, height, width
        getattr(self._library, function)(*sides, *options)
        return result
