"""How much memory and how many threads svmqp lets itself use."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from svmqp.errors import TooLargeError

T = TypeVar("T")
R = TypeVar("R")

# No one array that we make is larger. A solve holds a few, and should fit on a laptop.
MAX_ARRAY_BYTES = 2 * 2**30


def require_room(shape: Sequence[int], what: str, alternative: str) -> None:
    """Refuse a float64 array of this shape if it is past the limit."""
    size = 8 * math.prod(shape)
    if size > MAX_ARRAY_BYTES:
        raise TooLargeError(
            f"{what} would be {' x '.join(f'{side:,}' for side in shape)} numbers "
            f"({size / 2**30:,.1f} GiB), and the limit is {MAX_ARRAY_BYTES / 2**30:g} GiB. "
            f"{alternative}"
        )


def thread_count() -> int:
    """OMP_NUM_THREADS, which joblib and Dask set in their workers, or else every core."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    if setting.isdigit():
        return max(1, int(setting))
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


_in_worker = ContextVar("in_worker", default=False)


@cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """Starting threads would add a millisecond to each pass. A fork has none, so gets its own."""
    return ThreadPoolExecutor(workers, "svmqp")


def threaded_map(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map`, in order. A call from inside another is not threaded again."""
    workers = 1 if len(items) < 2 or _in_worker.get() else thread_count()
    if workers == 1:
        return map(function, items)
    context = copy_context()  # carries np.errstate into the threads
    context.run(_in_worker.set, True)
    return _pool(os.getpid(), workers).map(lambda item: context.copy().run(function, item), items)


_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def side_by_side(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map` for long jobs. They get threads of their own, so as not to block `threaded_map`.

    The first error, in the order of the items, ends the other jobs.
    """
    abandoned = threading.Event()
    context = copy_context()
    context.run(_abandoned.set, abandoned)
    with ThreadPoolExecutor(thread_count(), "svmqp") as pool:
        try:
            return list(pool.map(lambda item: context.copy().run(function, item), items))
        finally:
            abandoned.set()


def stop_if_abandoned() -> None:
    """Ctrl-C reaches only the main thread. This is how a job beside it learns of that."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError


_blas_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_holders = 0


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: its idle threads spin, and starve those of `threaded_map`.

    The setting belongs to the process, so the last of several concurrent holders restores it.
    """
    global _blas_holders
    with _blas_lock:
        if _blas_holders == 0:
            _blas_limit.enter_context(_thread_pools().limit(limits=1))
        _blas_holders += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders -= 1
            if _blas_holders == 0:
                _blas_limit.close()
