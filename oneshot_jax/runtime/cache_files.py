"""The cache's files: each has a checksum, and together they stay within a limit."""

import contextlib
import os
import re
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from oneshot_jax.runtime import limits
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.files import cache_folder, write_atomically

RECOMPUTABLE = ("compiled", "features", "checkpoints", "runs")
# ONESHOT_CACHE may name a folder that has a `runs` of its own, so only files named as ours are ever deleted.
_OURS = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}|.+-[0-9a-f]{64}-cache|\.oneshot-[0-9a-f]{16}\.partial")
_BLOCK = 4096
_HEADROOM = 0.1
_LONGEST_WRITE_SECONDS = 3600


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def read_bytes(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # What was used longest ago is evicted first.
    return stored[4:] if stored[:4] == _checksum(stored[4:]) and stored[4:] else None


def write_bytes(path: Path, content: bytes) -> None:
    limit = limits.CACHE.value()
    with contextlib.suppress(OSError, OneshotError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _checksum(content) + content, durable=False)
        _account_for(len(content) + 4, limit)


def entries(part: str) -> Iterator[tuple[Path, os.stat_result]]:
    for folder, _, names in cache_folder(part).walk():
        for name in filter(_OURS.fullmatch, names):
            with contextlib.suppress(OSError):  # Another process may be trimming too.
                yield folder / name, (folder / name).lstat()


def _delete(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
        if _OURS.fullmatch(path.parent.name):
            path.parent.rmdir()  # Fails unless it is empty.


def clear() -> None:
    for part in RECOMPUTABLE:
        for path, _ in entries(part):
            _delete(path)


def _trim(room: float) -> None:
    """Keep what was used most recently, as far as it fits."""
    found = [entry for part in RECOMPUTABLE for entry in entries(part)]
    for path, status in sorted(found, key=lambda entry: -entry[1].st_mtime_ns):
        if path.suffix == ".partial":
            unwanted = time.time() - status.st_mtime > _LONGEST_WRITE_SECONDS
        else:
            unwanted = (room := room - status.st_size) < 0
        if unwanted:
            _delete(path)


def _account_for(size: int, limit: float) -> None:
    """Listing the cache is slow, so that waits until the headroom may have been used up."""
    # Appending a mark for each block keeps one count for all processes, with no lock.
    with cache_folder(".oneshot-written").open("ab", buffering=0) as tally:
        tally.write(b"." * -(-size // _BLOCK))
        if tally.tell() * _BLOCK > _HEADROOM * limit:
            tally.truncate(0)
            _trim((1 - _HEADROOM) * limit)
