import contextlib
import sys
import threading

import pytest
import tensorbuf


@contextlib.contextmanager
def refused(code, words):
    with pytest.raises(tensorbuf.Error, match=words) as raised:
        yield
    assert raised.value.code == code


class Producer:
    """Another library's array, whose `__dlpack__` is `export`."""

    def __init__(self, export, device=(1, 0)):
        self.__dlpack__ = export
        self.__dlpack_device__ = lambda: device


def releases_the_gil(call, tries=200):
    """Whether another thread gets to run during `call`, with Python's own switching off."""
    asked, ran = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: (asked.wait(), ran.set()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        asked.set()
        return any((call(), ran.is_set())[1] for _ in range(tries))
    finally:
        sys.setswitchinterval(interval)
        thread.join()
