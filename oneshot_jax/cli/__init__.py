"""The `oneshot` command: a thin layer over the Python API. JAX is imported only by commands that compute."""

import contextlib
import gc
import os
import sys

from oneshot_jax.runtime.errors import OneshotError, printable
from oneshot_jax.runtime.files import cache_folder
lazy from oneshot_jax.cli import machines
lazy from oneshot_jax.cli.commands import app


def _keep_compiled_kernels() -> None:
    """Only here: a library must leave JAX's settings alone."""
    folder = cache_folder("compiled")
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def main() -> None:
    # Importing JAX makes many objects that live for ever; collecting among them is a fifth of a short run.
    gc.set_threshold(200_000, 20, 20)
    # Its idle threads spin, and take the cores from JAX's.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    _keep_compiled_kernels()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]

    try:
        app(prog_name="oneshot")
    except OneshotError as error:
        print("Error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        machines.leave_at_once(2)
        sys.exit(2)
    finally:
        gc.freeze()
