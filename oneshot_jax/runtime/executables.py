"""Compiled kernels found by name. JAX's cache can be asked only once a function has been traced, which is slow."""

import functools
import inspect
import os
import pickle
import sys
import threading
from collections.abc import Callable
from typing import Any

import jax
from jax._src.config import enable_compilation_cache
from jax.experimental import serialize_executable

from oneshot_jax.runtime import kernels, machine_code, processor, source_code, trees
from oneshot_jax.runtime.devices import refuse_if_forked


def cached_on_disk(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """For use above `kernel` or `sharded`. It acts on a lone CPU device, if JAX's cache is on.

    The kernel may run only code of its own package and of ours, and no LAPACK, which only tracing sets up.
    Its keywords must have a full `repr`. Its result is a tree of host arrays.
    """
    source = source_code.as_imported(kernel.__module__)
    function, one_at_a_time = inspect.unwrap(kernel), threading.Lock()

    @functools.lru_cache(maxsize=32)
    def executable(layout: Any, shapes: tuple[Any, ...], x64: bool, /, **static: Any) -> Callable[..., Any]:
        asked = source, function.__module__, function.__qualname__, layout, shapes, x64, static
        compiler = (
            processor.identity(),
            sys.version,
            jax.__version__,
            jax.lib.__version__,
            os.environ.get("XLA_FLAGS"),
        )
        store, key = machine_code.Store(), repr((asked, compiler))
        leaves = [jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype)) for shape, dtype in shapes]
        arguments = jax.tree.unflatten(layout, leaves)
        if stored := store.get(key):
            code, result = pickle.loads(stored)
            return serialize_executable.deserialize_and_load(code, jax.tree.structure((arguments, {})), result)
        with enable_compilation_cache(False):  # What comes out of it loses its code when it is serialised again.
            compiled = kernels.jitted(kernels.with_static(function, static)).lower(*arguments).compile()
        code, _, result = serialize_executable.serialize(compiled)
        store.put(key, pickle.dumps((code, result)))
        return compiled

    @functools.wraps(kernel)
    def call(*arrays: Any, **static: Any) -> Any:
        refuse_if_forked()
        if not machine_code.is_enabled() or [device.platform for device in jax.devices()] != ["cpu"]:
            return trees.to_host(kernel(*arrays, **static))
        leaves, layout = jax.tree.flatten(arrays)
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        with one_at_a_time:
            compiled = executable(layout, shapes, jax.enable_x64.value, **static)
        return trees.to_host(compiled(*arrays))

    return call
