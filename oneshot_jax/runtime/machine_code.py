"""The one store of compiled kernels. JAX's own files have no checksum, and a damaged one is run as it is."""

import os
from pathlib import Path
from typing import Any

import jax
from jax._src import compilation_cache

from oneshot_jax.runtime import cache_files, trees
from oneshot_jax.runtime.files import cache_folder

_jax_file_cache = compilation_cache.get_file_cache


class Store:
    """It has the interface of JAX's file cache."""

    def __init__(self) -> None:
        self._path = cache_folder("compiled")

    def get(self, key: str) -> bytes | None:
        return cache_files.read_bytes(self._path / trees.digest(key))

    def put(self, key: str, value: bytes) -> None:
        cache_files.write_bytes(self._path / trees.digest(key), value)


def _file_cache(folder: str) -> Any:
    return (Store(), folder) if Path(folder) == cache_folder("compiled") else _jax_file_cache(folder)


def is_enabled() -> bool:
    return bool(
        jax.config.values["jax_compilation_cache_dir"] and jax.config.values["jax_enable_compilation_cache"]
    )


def connect_to_jax() -> None:
    """Put the store behind JAX's cache in our folder. Unless asked, a library leaves JAX's settings alone."""
    # JAX offers no public way to give it a store.
    compilation_cache.get_file_cache = _file_cache  # type: ignore[assignment]
    if os.environ.get("ONESHOT_KEEP_KERNELS") == "1" and not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")  # XLA would write these unchecked.
