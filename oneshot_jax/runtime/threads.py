"""Running jobs on every core."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_WORKER = "oneshot-worker"
_job = threading.local()


def cores() -> int:
    return os.process_cpu_count() or 1


def in_worker() -> bool:
    return threading.current_thread().name.startswith(_WORKER)


def is_abandoned() -> bool:
    """In a long job of `thread_map`: nothing waits for the result any more, as after Ctrl-C."""
    return in_worker() and _job.abandoned.is_set()


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T], least: int = 1) -> Iterator[R]:
    """Like `map`, on all cores or `least` threads, with only a few results waiting at a time."""
    threads = max(cores(), least)
    if threads == 1 or in_worker():
        yield from map(function, items)
        return
    abandoned = threading.Event()
    with ThreadPoolExecutor(threads, _WORKER, lambda: setattr(_job, "abandoned", abandoned)) as pool:
        try:
            yield from pool.map(function, items, buffersize=2 * threads)
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
