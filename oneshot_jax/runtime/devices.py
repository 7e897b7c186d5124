"""Dealing jobs out to this machine's devices."""

import itertools
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import jax
from jax._src import xla_bridge

from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.threads import in_worker, thread_map

_forked_from_jax = False


def _note_fork() -> None:
    global _forked_from_jax
    _forked_from_jax = bool(xla_bridge._backends)  # Its accessor takes a lock, which a lost thread may hold.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def refuse_if_forked() -> None:
    """A fork leaves JAX's threads behind, and work would wait for them for ever."""
    if _forked_from_jax:
        raise OneshotError(
            "This process was forked from one that had already used JAX, which cannot run here. Start workers with "
            "'spawn' or 'forkserver' (in torch: multiprocessing_context='spawn'), or learn and predict only after "
            "the fork (in gunicorn: without --preload)."
        )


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
    refuse_if_forked()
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
    refuse_if_forked()
    return jax.device_put(tree) if jax.device_count() == 1 else tree
