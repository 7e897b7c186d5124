"""Running kernels over batches: on every core, device and machine, with few compilations."""

import functools
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from oneshot_jax import trees

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_WORKER = "oneshot-worker"
_job = threading.local()
_TRACING = threading.RLock()  # NumPyro keeps one stack of handlers for all threads.
# Left to itself, XLA hands each microsecond step of a loop to several threads, which is five times slower
# than one. Cores are used by running whole batches side by side instead. It also drops optimisation
# barriers before fusing, and kernels here rely on them to keep their inner loops vectorised.
_COMPILER_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,cse_barrier_expander",
}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_worker() -> bool:
    return threading.current_thread().name.startswith(_WORKER)


def is_abandoned() -> bool:
    """In a long job of `thread_map`: nothing waits for the result any more, as after Ctrl-C."""
    return _in_worker() and _job.abandoned.is_set()


def devices() -> int:
    """How many share a `sharded` kernel. A job of `job_map` has one to itself."""
    return 1 if _in_worker() else jax.device_count()


def thread_map(function: Callable[[T], R], items: Iterable[T], least: int = 1) -> Iterator[R]:
    """Like `map`, on all cores or `least` threads, with only a few results waiting at a time."""
    threads = max(cores(), least)
    if threads == 1 or _in_worker():
        yield from map(function, items)
        return
    abandoned = threading.Event()
    with ThreadPoolExecutor(threads, _WORKER, lambda: setattr(_job, "abandoned", abandoned)) as pool:
        waiting: deque[Future[R]] = deque()
        try:
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > 2 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)


def _on_local_devices(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    def on_device(job: tuple[T, Any]) -> R:
        with jax.default_device(job[1]):
            return function(job[0])

    # Never on the calling thread, where a `sharded` kernel would wait for the other machines.
    jobs = zip(items, itertools.cycle(jax.local_devices()))
    return thread_map(on_device, jobs, max(jax.local_device_count(), 2))


def job_map(function: Callable[[T], R], items: Collection[T]) -> Iterator[R]:
    """`map` for jobs that call kernels, dealt out to this machine's devices and cores.

    A lone job keeps them all for its own kernels.
    """
    if len(items) == 1 or _in_worker():
        return map(function, items)
    return thread_map(function, items) if jax.device_count() == 1 else _on_local_devices(function, items)


def side_by_side(*jobs: Callable[[], Any]) -> list[Any]:
    """Their results, on the host. Different kernels then also compile, or load from the cache, at once."""
    return list(job_map(lambda job: trees.to_host(job()), jobs))


def share_map(function: Callable[[T], R], items: Collection[T]) -> Iterator[R]:
    """`map` for jobs that are one `sharded` kernel each, whose collectives must be issued in one order."""
    return job_map(function, items) if devices() == 1 else map(function, items)


def machine_map(
    function: Callable[[T], np.ndarray], items: Sequence[T], sizes: Sequence[int]
) -> Iterator[np.ndarray]:
    """`job_map` dealt out to every machine. Results are flat float arrays of these sizes, and all get them all."""
    if jax.process_count() == 1:
        yield from job_map(function, items)
        return
    from jax.experimental.multihost_utils import process_allgather

    own, ends = range(jax.process_index(), len(items), jax.process_count()), np.cumsum(sizes)
    results = np.zeros(ends[-1])
    for number, result in zip(own, _on_local_devices(lambda n: function(items[n]), own), strict=True):
        results[ends[number] - sizes[number] : ends[number]] = result
    yield from np.split(float64(process_allgather)(results).sum(0), ends[:-1])


def from_first_process(content: bytes) -> bytes:
    """Clocks and caches differ between machines, and all must take the same path."""
    if jax.process_count() == 1 or _in_worker():
        return content
    from jax.experimental.multihost_utils import broadcast_one_to_all

    if not (length := int(broadcast_one_to_all(np.int32(len(content))))):
        return b""
    room = np.frombuffer(content[:length].ljust(length), np.uint8)
    return np.asarray(broadcast_one_to_all(room), np.uint8).tobytes()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` with the widest vectors the processor has, and no TF32 on a GPU.

    It takes host or device arrays, and keyword arguments are static.
    Only the outermost function of a computation is a kernel.
    """
    return _compile(function)


def jitted(function: Callable[..., Any], **options: Any) -> Any:
    @functools.wraps(function)
    def precise(*arrays: Any) -> Any:
        with _TRACING, jax.default_matmul_precision("highest"):
            return function(*arrays)

    return jax.jit(precise, compiler_options=_COMPILER_OPTIONS, **options)


def _compile(function: Callable[..., R], **options: Any) -> Callable[..., R]:
    @functools.lru_cache(maxsize=32)
    def specialised(**static: Any) -> Any:
        return jitted(functools.update_wrapper(functools.partial(function, **static), function), **options)

    @functools.wraps(function)
    def call(*arrays: Any, **static: Any) -> R:
        return specialised(**static)(*arrays)

    return call


def float64(function: Callable[P, R]) -> Callable[P, R]:
    """Run in double precision and return host arrays, leaving JAX's global setting alone."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.enable_x64(True):
            result = function(*args, **kwargs)
            return jax.tree.map(lambda x: trees.to_host(x) if isinstance(x, jax.Array) else x, result)

    return call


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


def in_shares(function: Callable[[T], R], rows: T, each: int) -> R:
    """Apply a `sharded` function to `each` rows a device at a time, and on all cores of a lone device."""
    size = each * devices()
    shares = [trees.take(rows, slice(start, start + size)) for start in range(0, trees.length(rows), size)]
    return trees.concatenate(list(share_map(function, shares)))


def resident(tree: T) -> T:
    """Move arrays that many calls share to the device once, rather than at each call."""
    return jax.device_put(tree) if jax.device_count() == 1 else tree


def bucket(count: int, largest: int) -> int:
    """The batch length that holds `count` rows: a power of eight, or `largest`."""
    size = 1
    while size < min(count, largest):
        size *= 8
    return min(size, largest)


def in_batches(function: Callable[[T], R], rows: T, largest: int) -> R:
    """Apply a row-wise function in batches of a few fixed lengths, so that it rarely compiles."""
    count = trees.length(rows)

    def run(start: int) -> R:
        used = min(largest, count - start)
        batch = trees.padded(trees.take(rows, slice(start, start + used)), bucket(used, largest))
        return trees.take(trees.to_host(function(batch)), slice(used))

    return run(0) if count <= largest else trees.concatenate(list(job_map(run, range(0, count, largest))))
