"""Concurrent execution of independent numerical tasks in threads."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Thread
from typing import TypeVar

from registry.core.base.allocator import configure_allocator
from registry.core.base.errors import InputError, Problem

T = TypeVar("T")
R = TypeVar("R")
MAX_DEFAULT_THREADS = 8
"""With more threads, contention for the GIL outweighs the gain."""


def get_thread_count() -> int:
    """Return `PRESPEC_THREADS`, or the processor count up to MAX_DEFAULT_THREADS. Results do not depend on it."""
    processor_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    setting = os.environ.get("PRESPEC_THREADS") or str(min(processor_count, MAX_DEFAULT_THREADS))
    if not setting.isdecimal() or not int(setting):
        raise InputError(Problem("bad-setting", f"PRESPEC_THREADS must be a positive integer, got '{setting}'."))
    return int(setting)


def map_in_threads(task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `task(item)` for each of `items`, in order. An interruption cancels the calls that have not started."""
    configure_allocator()
    pool = ThreadPoolExecutor(get_thread_count())
    try:
        yield from pool.map(task, items)
    finally:
        pool.shutdown(cancel_futures=True)


def run_in_background(task: Callable[[], R]) -> Callable[[], R]:
    """Start `task` in a background thread and return a function that waits for its result.

    If the thread count is 1, return `task` itself. The thread is a daemon, unlike an executor's, so that an interrupted
    command need not wait for it.
    """
    if get_thread_count() == 1:
        return task
    future: Future[R] = Future()

    def run_task() -> None:
        try:
            future.set_result(task())
        except BaseException as error:  # noqa: BLE001 (it is raised again in the caller's thread)
            future.set_exception(error)

    Thread(target=run_task, daemon=True).start()
    return future.result
