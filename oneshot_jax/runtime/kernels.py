"""Compiling functions of arrays."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from oneshot_jax.runtime import machine_code, trees
from oneshot_jax.runtime.devices import devices, refuse_if_forked
from oneshot_jax.runtime.lapack import serial_lapack

machine_code.connect_to_jax()

TRACING = threading.RLock()  # NumPyro keeps one stack of handlers for all threads.
# Left to itself, XLA hands each microsecond step of a loop to several threads, which is five times slower
# than one. Cores are used by running whole batches side by side instead. It also drops optimisation
# barriers before fusing, and kernels here rely on them to keep their inner loops vectorised.
# A GPU's compiler rejects barriers that are left in.
_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,cse_barrier_expander",
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` with the widest vectors the processor has, and no TF32 on a GPU.

    It takes host or device arrays, and keyword arguments are static.
    Only the outermost function of a computation is a kernel.
    """
    return _compile(function)


def brief[F: Callable[..., Any]](function: F) -> F:
    """For use under a kernel that runs too briefly to repay optimising, which is most of compiling."""
    function.is_brief = True  # type: ignore[attr-defined]
    return function


def jitted(function: Callable[..., Any], **options: Any) -> Any:
    @functools.wraps(function)
    def precise(*arrays: Any) -> Any:
        with TRACING, jax.default_matmul_precision("highest"):
            return function(*arrays)

    tuning = _CPU_OPTIONS | ({"xla_backend_optimization_level": 0} if hasattr(function, "is_brief") else {})
    return jax.jit(precise, compiler_options=tuning if jax.default_backend() == "cpu" else None, **options)


def with_static(function: Callable[..., Any], static: dict[str, Any]) -> Callable[..., Any]:
    return functools.update_wrapper(functools.partial(function, **static), function)


def _compile[R](function: Callable[..., R], **options: Any) -> Callable[..., R]:
    @functools.lru_cache(maxsize=32)
    def specialised(**static: Any) -> Any:
        return jitted(with_static(function, static), **options)

    @functools.wraps(function)
    def call(*arrays: Any, **static: Any) -> R:
        refuse_if_forked()
        return specialised(**static)(*arrays)

    return call


def float64[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run in double precision and return host arrays, leaving JAX's global setting alone."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        refuse_if_forked()
        with jax.enable_x64(True):
            result = function(*args, **kwargs)
            return jax.tree.map(lambda x: trees.to_host(x) if isinstance(x, jax.Array) else x, result)

    return call


def own_precision[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """`float64` if the first argument `needs_float64`. Otherwise JAX's setting holds, as it does in NumPyro.

    A user's code must only ever be traced in one precision: JAX remembers the one in which it met a NumPy constant.
    """
    in_float64 = float64(function)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return in_float64(*args, **kwargs) if args[0].needs_float64 else trees.to_host(function(*args, **kwargs))  # type: ignore[attr-defined]

    return call


def program_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that runs a model's declaration, which may be anyone's code."""
    return own_precision(kernel(serial_lapack(function)))


def sharded(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel `function(shared, rows, **static)` whose rows are divided among all devices.

    Every process passes the same arguments and gets the whole result, as host arrays.
    """
    on_one_device = _compile(function)

    @functools.lru_cache(maxsize=32)
    def on_all_devices(**static: Any) -> Any:
        mesh = Mesh(jax.devices(), "rows")
        whole, divided = PartitionSpec(), PartitionSpec("rows")
        local = functools.partial(function, **static)
        mapped = jax.shard_map(local, mesh=mesh, in_specs=(whole, divided), out_specs=divided, check_vma=False)
        everywhere = NamedSharding(mesh, whole)
        return _compile(mapped, in_shardings=everywhere, out_shardings=everywhere)

    @functools.wraps(function)
    def call(shared: Any, rows: Any, **static: Any) -> Any:
        count = trees.length(rows)
        if devices() == 1:
            return trees.to_host(on_one_device(shared, rows, **static))
        result = on_all_devices(**static)(shared, trees.padded(rows, count + -count % devices()))
        return trees.take(trees.to_host(result), slice(count))

    return call
