"""Where the cache lives, and how files are written so that a failure damages nothing."""

import os
import secrets
import shutil
from pathlib import Path

from oneshot_jax.errors import OneshotError

PathLike = str | os.PathLike[str]


def cache_folder(purpose: str) -> Path:
    if chosen := os.environ.get("ONESHOT_CACHE"):
        return Path(chosen) / purpose
    import platformdirs

    return platformdirs.user_cache_path("oneshot_jax") / purpose


def check_writable(path: PathLike) -> None:
    """Refuse an output path before the work that would fill it."""
    target = Path(path)
    if target.is_dir():
        raise OneshotError(f"Cannot write {target}: it is a folder.")
    if not target.parent.is_dir():
        raise OneshotError(f"Cannot write {target}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise OneshotError(f"Cannot write {target}: the folder {target.parent} is read-only.")


def write_atomically(path: PathLike, content: bytes, *, durable: bool = True) -> None:
    """Readers see the old file or the new one, never part of either."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OneshotError(f"Cannot write {path}: it is not a regular file.")
    partial = target.with_name(f".oneshot-{secrets.token_hex(8)}.partial")
    try:
        try:
            with partial.open("xb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OneshotError(f"Cannot write {path}: {error.strerror}.") from error
