"""Kernels' traces kept on disk. JAX's own cache can be asked only once a function has been traced."""

import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from oneshot_jax import cache, trees
from oneshot_jax.files import cache_folder


@functools.cache
def _source_digest(package: str) -> str:
    """Taken at import, since files may be upgraded under a running program."""
    paths = sorted(Path(sys.modules[package].__path__[0]).rglob("*.py"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()


def traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """For use beneath `kernel`. It acts on a lone CPU device, if compiled kernels are cached.

    The function may run only code of its own package and of ours, and its keywords must have a full `repr`.
    Its result is a tree, which is rebuilt from the annotation.
    """
    sources = [_source_digest(name.partition(".")[0]) for name in (__name__, function.__module__)]

    @functools.wraps(function)
    def call(*arrays: Any, **static: Any) -> Any:
        if not jax.config.values["jax_compilation_cache_dir"] or [d.platform for d in jax.devices()] != ["cpu"]:
            return function(*arrays, **static)
        leaves, layout = jax.tree.flatten(arrays)
        shapes = [jax.typeof(leaf) for leaf in leaves]
        setting = function.__qualname__, static, layout, shapes, jax.__version__, jax.enable_x64.value
        path = cache_folder("traces") / trees.digest(function.__module__, repr(setting), *sources)

        def flat(*leaves: Any) -> dict[str, Any]:
            return trees.named_leaves(function(*jax.tree.unflatten(layout, leaves), **static), "result")

        if not (stored := cache.read_bytes(path)):
            cache.write_bytes(path, stored := bytes(jax.export.export(jax.jit(flat))(*shapes).serialize()))
        results = jax.export.deserialize(bytearray(stored)).call(*leaves)
        return trees.unflatten(function.__annotations__["return"], results, "result")

    return call
