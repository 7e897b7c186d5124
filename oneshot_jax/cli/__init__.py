"""The `oneshot` command: a thin layer over the Python API. JAX is imported only by commands that compute."""

import errno
import gc
import os
import sys

from oneshot_jax.runtime.errors import OneshotError, printable
lazy from oneshot_jax.cli import machines, stopping
lazy from oneshot_jax.cli.commands import app

_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)


def _open_closed_streams() -> None:
    """Or the next file that is opened takes their place. Writing to this stdout fails, as it should."""
    for name, number, mode in (("stdout", 1, os.O_RDONLY), ("stderr", 2, os.O_WRONLY)):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, mode), number)
            setattr(sys, name, open(number, "w", closefd=False))  # noqa: SIM115


def _run() -> None:
    """Turns the faults of the machine into errors that users can read."""
    try:
        try:
            app(prog_name="oneshot")
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.filename or error.errno not in (errno.EPIPE, *_UNWRITABLE):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again as it exits.
        if error.errno == errno.EPIPE:
            sys.exit(1)  # The reader has all that it wants, as `head` does.
        raise OneshotError(f"Cannot write the output: {error.strerror}.") from error
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "out of memory" not in str(error).lower():  # As XLA words it.
            raise
        raise OneshotError(f"Out of memory. Use smaller settings or fewer pictures. {error}") from error


def main() -> None:
    # Importing JAX makes many objects that live for ever; collecting among them is a fifth of a short run.
    gc.set_threshold(200_000, 20, 20)
    # Its idle threads spin, and take the cores from JAX's.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("ONESHOT_KEEP_KERNELS", "1")
    _open_closed_streams()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]

    try:
        with stopping.promptly():
            _run()
    except OneshotError as error:
        print("Error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        machines.leave_at_once(2)
        sys.exit(2)
    finally:
        gc.freeze()
