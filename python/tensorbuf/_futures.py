"""`Runner.run_async`. Each runner that uses it has one thread, so its jobs keep their order."""

import contextvars
import functools
import os
import threading
from collections.abc import Generator, Mapping
from concurrent import futures
from typing import Any
from weakref import WeakKeyDictionary

from tensorbuf import Runner, Tensor


class Future(futures.Future[dict[str, Tensor]]):
    """A job's outputs, for a thread to wait for or a coroutine to await."""

    def __await__(self) -> Generator[Any, None, dict[str, Tensor]]:
        import asyncio  # It is slow to import, and whoever awaits has done so already.

        return asyncio.wrap_future(self).__await__()


def start_with_no_threads() -> None:
    global threads, threads_lock
    threads, threads_lock = WeakKeyDictionary(), threading.Lock()


threads: WeakKeyDictionary[Runner, futures.Executor]
threads_lock: threading.Lock
start_with_no_threads()
os.register_at_fork(after_in_child=start_with_no_threads)


def run(future: Future, runner: Runner, inputs: Any, outputs: Any) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        future.set_result(runner.run(inputs, outputs))
    except StopIteration as error:  # asyncio cannot pass this on, and would wait for ever.
        failure = RuntimeError("an op raised StopIteration")
        failure.__cause__ = error
        future.set_exception(failure)
    except BaseException as error:
        future.set_exception(error)
        del future  # The traceback holds this frame, and would close a cycle through it.


def snapshot(names: Any) -> Any:
    """The caller may go on to change its dict or list, though not the arrays."""
    if isinstance(names, Mapping):
        return dict(names)
    return list(names) if isinstance(names, list) else names


def thread_of(runner: Runner) -> futures.Executor:
    with threads_lock:
        if runner not in threads:
            threads[runner] = futures.ThreadPoolExecutor(1, "tensorbuf")
        return threads[runner]


def run_async(runner: Runner, inputs: Any, outputs: Any) -> Future:
    future = Future()
    job = functools.partial(run, future, runner, snapshot(inputs), snapshot(outputs))
    try:
        thread_of(runner).submit(contextvars.copy_context().run, job)
    except RuntimeError:  # Python's executors take no more work once the main thread has ended.
        job()
    return future
