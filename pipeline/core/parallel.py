"""Threads for work that releases the GIL: NumPy, hashing and file reads."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_thread = threading.local()

# glibc hands freed memory back to the system until it has seen a block this large freed. Work in cache-sized pieces
# would otherwise spend a fifth of its time faulting the same pages in again.
bytes(16 << 20)


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def single_threaded() -> Iterator[None]:
    """Make `parallel_map` run in this thread, for a caller that already keeps every core busy."""
    before, _thread.single = is_single_threaded(), True
    try:
        yield
    finally:
        _thread.single = before


def is_single_threaded() -> bool:
    return getattr(_thread, "single", False)


def one_blas_thread() -> AbstractContextManager[Any]:
    """For threads that call BLAS, whose own threads would only get in their way."""
    limiter: AbstractContextManager[Any] = _thread_pools().limit(limits=1, user_api="blas")
    return limiter


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item], *, most: int = 64) -> list[Result]:
    """`work` over `items` on all cores (at `most`), with results in order. Nested calls do not multiply threads."""
    if len(items) < 2 or is_single_threaded():
        return [work(item) for item in items]

    def alone(item: Item) -> Result:
        with single_threaded():
            return work(item)

    pool = ThreadPoolExecutor(min(cores(), len(items), most))
    try:
        return list(pool.map(alone, items))
    finally:
        pool.shutdown(cancel_futures=True)


def run_together(tasks: Sequence[Callable[[], None]], *, abort: Callable[[], None]) -> None:
    """Each task in a thread of its own. After an error or Ctrl-C, `abort` must make the others end."""
    with ThreadPoolExecutor(len(tasks)) as threads:
        try:
            for ended in wait([threads.submit(task) for task in tasks], return_when=FIRST_EXCEPTION).done:
                ended.result()
        except BaseException:
            abort()
            raise


def ranges(size: int, step: int, start: int = 0) -> list[tuple[int, int]]:
    """Cut `start..size` into (start, stop) pieces of at most `step`."""
    return [(low, min(low + step, size)) for low in range(start, size, step)]
