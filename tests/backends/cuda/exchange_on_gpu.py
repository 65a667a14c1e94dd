"""Shares tensors with PyTorch or CuPy on a real GPU. The GPU check runs it as exchange.py.

Its argument is "torch" or "cupy". Where it cannot run, it says why and exits with 77.
"""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace


def skip(reason):
    print(reason)
    sys.exit(77)


def load(name):
    """The few calls in which the two libraries differ."""
    if importlib.util.find_spec(name) is None:
        skip(f"{sys.executable} has no {name}")
    library = importlib.import_module(name)
    if not library.cuda.is_available():
        skip(f"{name} {library.__version__} finds no GPU")
    print(name, library.__version__)
    if name == "torch":
        return SimpleNamespace(
            array=lambda values: library.as_tensor(values, device="cuda"),
            zeros=lambda size: library.zeros(size, device="cuda"),
            address=lambda array: array.data_ptr(),
            from_dlpack=library.from_dlpack,
            on_new_stream=lambda: library.cuda.stream(library.cuda.Stream()),
            synchronize=library.cuda.synchronize,
        )
    return SimpleNamespace(
        array=library.asarray,
        zeros=lambda size: library.zeros(size, "float32"),
        address=lambda array: array.data.ptr,
        from_dlpack=library.from_dlpack,
        on_new_stream=lambda: library.cuda.Stream(non_blocking=True),
        synchronize=library.cuda.runtime.deviceSynchronize,
    )


def expect(seen, expected):
    if seen != expected:
        raise AssertionError(f"got {seen}, and expected {expected}")


def values_of(tensor):
    return memoryview(tensor.convert("float32", device="cpu")).tolist()


def keep_busy(counters):
    for _ in range(200):
        counters += 1


def check_strided_views_are_shared(tensorbuf, theirs):
    view = theirs.array([[1.0, 2, 3], [4, 5, 6]]).T[1:]
    ours = tensorbuf.from_dlpack(view)
    expect((ours.device.backend, ours.address), ("cuda", theirs.address(view)))
    expect(values_of(ours), [[2, 5], [3, 6]])
    expect(theirs.address(theirs.from_dlpack(ours)), ours.address)
    expect(theirs.from_dlpack(ours.convert("float16", mean=1)).tolist(), [[1, 4], [2, 5]])


def check_an_import_waits_for_the_producer(tensorbuf, theirs):
    with theirs.on_new_stream():
        counters = theirs.zeros(1 << 24)
        keep_busy(counters)
        expect(values_of(tensorbuf.from_dlpack(counters[-2:])), [200, 200])


def check_a_consumer_may_drop_a_tensor_while_its_read_is_queued(tensorbuf, theirs):
    def by_array_interface(tensor):
        interface = tensor.__cuda_array_interface__
        return theirs.array(SimpleNamespace(__cuda_array_interface__=interface, owner=tensor))

    sources = [tensorbuf.from_dlpack(theirs.array([value])) for value in (1, 2, 3)]
    for share in (theirs.from_dlpack, by_array_interface):
        with theirs.on_new_stream():
            counters, seen = theirs.zeros(1 << 24), theirs.zeros(3)
            for index, source in enumerate(sources):
                keep_busy(counters)
                seen[index : index + 1] = share(source.convert("float32"))
            theirs.synchronize()
        expect(seen.tolist(), [1, 2, 3])


def main(name):
    theirs = load(name)
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    package = Path(__file__).resolve().parent / version
    if not package.exists():
        skip(f"the folder has no package for {version}; pack it with PYTHON set to such a one")
    sys.path.insert(0, str(package))
    tensorbuf = importlib.import_module("tensorbuf")
    for check in (
        check_strided_views_are_shared,
        check_an_import_waits_for_the_producer,
        check_a_consumer_may_drop_a_tensor_while_its_read_is_queued,
    ):
        check(tensorbuf, theirs)
        print("passed", check.__name__, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
