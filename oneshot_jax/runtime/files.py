"""Where the cache lives, and how files are written so that a failure damages nothing."""

import contextlib
import os
import secrets
import shutil
import sys
from pathlib import Path
from typing import BinaryIO

lazy import platformdirs

from oneshot_jax.runtime.errors import OneshotError

PathLike = str | os.PathLike[str]


def cache_folder(purpose: str) -> Path:
    if chosen := os.environ.get("ONESHOT_CACHE"):
        return Path(os.path.expanduser(chosen), purpose)

    return platformdirs.user_cache_path("oneshot_jax") / purpose


def check_writable(path: PathLike) -> None:
    """Refuse an output path before the work that would fill it."""
    target, folder = Path(path), Path(os.path.realpath(path)).parent
    try:
        faults = {
            "it is a folder": target.is_dir(),
            "it is not a regular file": target.exists() and not target.is_file(),
            f"the folder {folder} does not exist": not folder.is_dir(),
            f"the folder {folder} is read-only": not os.access(folder, os.W_OK),
            # Renaming over it would succeed, against the owner's wish.
            "it is read-only": target.exists() and not os.access(target, os.W_OK),
        }
    except OSError as error:
        raise OneshotError(f"Cannot write {path}: {error.strerror}.") from error
    if any(faults.values()):
        raise OneshotError(f"Cannot write {path}: {next(filter(faults.get, faults))}.")


def _fill(file: BinaryIO, content: bytes, durable: bool) -> None:
    file.write(content)
    file.flush()
    if durable:
        os.fsync(file.fileno())


def _create(path: Path, content: bytes, durable: bool) -> None:
    """On Linux the file gets its name only once it is whole, so even a killed process leaves nothing behind."""
    if sys.platform == "linux":
        # Not every file system can.
        with (
            contextlib.suppress(OSError),
            open(os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb") as file,
        ):
            _fill(file, content, durable)
            return os.link(f"/proc/self/fd/{file.fileno()}", path, follow_symlinks=True)
    with path.open("xb") as file:
        _fill(file, content, durable)


def write_atomically(path: PathLike, content: bytes, *, durable: bool = True) -> None:
    """Readers see the old file or the new one, never part of either."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".oneshot-{secrets.token_hex(8)}.partial")
    try:
        try:
            _create(partial, content, durable)
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OneshotError(f"Cannot write {path}: {error.strerror}.") from error
