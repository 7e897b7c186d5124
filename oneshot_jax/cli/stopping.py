"""Stopping promptly on Ctrl-C and SIGTERM."""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SECONDS_TO_TIDY = 0.5


def _unwind(number: int, _: Any) -> None:
    raise SystemExit(128 + number)


def _watch(signals: socket.socket) -> None:
    with signals:
        while received := signals.recv(1):
            if received[0] in _SIGNALS:
                time.sleep(_SECONDS_TO_TIDY)
                if sys.stderr.isatty():
                    os.write(2, b"\x1b[?25h\n")  # A progress bar hides the cursor.
                os._exit(128 + received[0])


@contextlib.contextmanager
def promptly() -> Iterator[None]:
    """Python sees a signal only between kernels, and then waits for its threads, so a watcher cuts it short."""
    listening, told = socket.socketpair()
    told.setblocking(False)
    threading.Thread(target=_watch, args=[listening], daemon=True).start()
    with told, contextlib.ExitStack() as restore:
        restore.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(told.fileno()))
        for number in _SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:  # A shell's background jobs ignore Ctrl-C.
                restore.callback(signal.signal, number, signal.signal(number, _unwind))
        yield
