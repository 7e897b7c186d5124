"""Dealing jobs out to this machine's devices."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import jax

from oneshot_jax.runtime import trees
from oneshot_jax.runtime.threads import in_worker, thread_map


def devices() -> int:
    """How many share a `sharded` kernel. A job of `job_map` has one to itself."""
    return 1 if in_worker() else jax.device_count()


def on_local_devices[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    def on_device(job: tuple[T, Any]) -> R:
        with jax.default_device(job[1]):
            return function(job[0])

    # Never on the calling thread, where a `sharded` kernel would wait for the other machines.
    jobs = zip(items, itertools.cycle(jax.local_devices()))
    return thread_map(on_device, jobs, max(jax.local_device_count(), 2))


def job_map[T, R](function: Callable[[T], R], items: Collection[T]) -> Iterator[R]:
    """`map` for jobs that call kernels, dealt out to this machine's devices and cores.

    A lone job keeps them all for its own kernels.
    """
    if len(items) == 1 or in_worker():
        return map(function, items)
    return thread_map(function, items) if jax.device_count() == 1 else on_local_devices(function, items)


def side_by_side(*jobs: Callable[[], Any]) -> list[Any]:
    """Their results, on the host. Different kernels then also compile, or load from the cache, at once."""
    return list(job_map(lambda job: trees.to_host(job()), jobs))


def share_map[T, R](function: Callable[[T], R], items: Collection[T]) -> Iterator[R]:
    """`map` for jobs that are one `sharded` kernel each, whose collectives must be issued in one order."""
    return job_map(function, items) if devices() == 1 else map(function, items)


def resident[T](tree: T) -> T:
    """Move arrays that many calls share to the device once, rather than at each call."""
    return jax.device_put(tree) if jax.device_count() == 1 else tree
