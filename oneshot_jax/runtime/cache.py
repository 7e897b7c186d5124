"""Results kept on disk by content. Whatever is missing, damaged or unwritable is recomputed."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.numpy

from oneshot_jax.runtime import trees
from oneshot_jax.runtime.cache_files import read_bytes, write_bytes
from oneshot_jax.runtime.files import cache_folder
from oneshot_jax.runtime.machines import from_first_process

SECONDS_BETWEEN_CHECKPOINTS = 15.0


def read_tree(path: Path, layout: Any) -> Any:
    return _as_tree(read_bytes(path), layout)


def _as_tree(content: bytes | None, layout: Any) -> Any:
    if not content:
        return None
    try:
        return trees.unflatten(layout, safetensors.numpy.load(content), "tree")
    except KeyError, safetensors.SafetensorError:
        return None  # Whole, but written by a version that kept something else.


def write_tree(path: Path, tree: Any) -> None:
    write_bytes(path, safetensors.numpy.save(trees.flatten(tree, "tree")))


def kept[T](path: Path, layout: type[T], compute: Callable[[], T]) -> T:
    if (tree := read_tree(path, layout)) is None:
        write_tree(path, tree := compute())
    return tree


@dataclass
class Checkpoint:
    """The progress of one long job. `key` digests everything that decides the job's result."""

    key: str
    _last_saved: float = field(default_factory=time.monotonic)

    @property
    def _path(self) -> Path:
        return cache_folder("checkpoints") / self.key

    def resume(self, layout: Any) -> Any:
        return _as_tree(from_first_process(read_bytes(self._path) or b""), layout)

    def is_due(self) -> bool:
        return time.monotonic() - self._last_saved >= SECONDS_BETWEEN_CHECKPOINTS

    def save(self, tree: Any) -> None:
        write_tree(self._path, tree)
        self._last_saved = time.monotonic()

    def clear(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
