"""Compiled kernels kept on disk by name. JAX's own cache can be asked only once a function has been traced."""

import functools
import hashlib
import inspect
import os
import platform
import secrets
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable

from oneshot_jax.runtime import cache, trees
from oneshot_jax.runtime.files import cache_folder
from oneshot_jax.runtime.kernels import jitted


@functools.cache
def _source_digest(package: str) -> str:
    """Taken at import, since files may be upgraded under a running program."""
    paths = sorted(Path(sys.modules[package].__path__[0]).rglob("*.py"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()


def _processor() -> str:
    """Machine code suits one kind, and a cluster's nodes may share a cache folder."""
    if sys.platform != "linux":
        return platform.node()
    with open("/proc/cpuinfo") as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), platform.node())


def _compiled_afresh(function: Callable[..., Any], arguments: Any, static: dict[str, Any]) -> Any:
    """Under a new name: what comes out of JAX's cache loses its code when it is serialised again."""

    def renamed(*arrays: Any) -> Any:
        return function(*arrays, **static)

    renamed.__name__ = f"{function.__name__}_{secrets.token_hex(8)}"
    return jitted(renamed).lower(*arguments).compile()


def kept(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """For use above `kernel` or `sharded`. It acts on a lone CPU device, if JAX's own cache is on.

    The kernel may run only code of its own package and of ours, and no LAPACK, which only tracing sets up.
    Its keywords must have a full `repr`. Its result is a tree of host arrays, laid out as it is annotated.
    """
    sources = [_source_digest(name.partition(".")[0]) for name in (__name__, kernel.__module__)]
    function, one_at_a_time = inspect.unwrap(kernel), threading.Lock()

    @functools.lru_cache(maxsize=32)
    def executable(layout: Any, shapes: tuple[Any, ...], x64: bool, /, **static: Any) -> Callable[..., Any]:
        asked = function.__module__, function.__qualname__, layout, shapes, x64, static
        compiler = _processor(), sys.version, jax.__version__, jax.lib.__version__, os.environ.get("XLA_FLAGS")
        path = cache_folder("executables") / trees.digest(repr((asked, compiler)), *sources)
        leaves = [jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype)) for shape, dtype in shapes]
        arguments = jax.tree.unflatten(layout, leaves)
        if stored := cache.read_tree(path, dict[str, np.ndarray]):
            result = trees.unflatten(function.__annotations__["return"], stored, "result")
            layouts = jax.tree.structure((arguments, {})), jax.tree.structure(result)
            return serialize_executable.deserialize_and_load(stored["code"].tobytes(), *layouts)
        compiled = _compiled_afresh(function, arguments, static)
        code = np.frombuffer(serialize_executable.serialize(compiled)[0], np.uint8)
        cache.write_tree(path, {"code": code, "result": jax.tree.map(lambda _: 0, compiled.out_info)})
        return compiled

    @functools.wraps(kernel)
    def call(*arrays: Any, **static: Any) -> Any:
        caching = jax.config.jax_compilation_cache_dir  # type: ignore[attr-defined]
        if not caching or [device.platform for device in jax.devices()] != ["cpu"]:
            return trees.to_host(kernel(*arrays, **static))
        leaves, layout = jax.tree.flatten(arrays)
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        with one_at_a_time:
            compiled = executable(layout, shapes, jax.enable_x64.value, **static)
        return trees.to_host(compiled(*arrays))

    return call
