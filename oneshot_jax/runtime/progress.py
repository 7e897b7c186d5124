"""Progress on stderr: a bar in a terminal, an occasional line elsewhere."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator

lazy from rich import console, progress

_SECONDS_BETWEEN_LINES = 30


def track[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    if total < 2 or threading.current_thread() is not threading.main_thread():
        yield from items
    elif sys.stderr.isatty():
        stderr = console.Console(stderr=True)
        yield from progress.track(items, description, total, console=stderr, transient=True)
    else:
        started = last_line = time.monotonic()
        for done, item in enumerate(items):
            if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                print(f"{description}: {done} of {total}", file=sys.stderr, flush=True)
                last_line = time.monotonic()
            yield item
        if last_line != started:
            print(f"{description}: done", file=sys.stderr, flush=True)
