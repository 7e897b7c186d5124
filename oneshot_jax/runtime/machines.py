"""Dealing jobs out to several machines, and keeping those in step."""

from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
lazy from jax.experimental.multihost_utils import broadcast_one_to_all, process_allgather

from oneshot_jax.runtime.devices import job_map, on_local_devices
from oneshot_jax.runtime.kernels import float64
from oneshot_jax.runtime.threads import in_worker


def machine_map[T](
    function: Callable[[T], np.ndarray], items: Sequence[T], sizes: Sequence[int]
) -> Iterator[np.ndarray]:
    """`job_map` dealt out to every machine. Results are flat float arrays of these sizes, and all get them all."""
    if jax.process_count() == 1:
        yield from job_map(function, items)
        return

    own, ends = range(jax.process_index(), len(items), jax.process_count()), np.cumsum(sizes)
    results = np.zeros(ends[-1])
    for number, result in zip(own, on_local_devices(lambda n: function(items[n]), own), strict=True):
        results[ends[number] - sizes[number] : ends[number]] = result
    yield from np.split(float64(process_allgather)(results).sum(0), ends[:-1])


def from_first_process(content: bytes) -> bytes:
    """Clocks and caches differ between machines, and all must take the same path."""
    if jax.process_count() == 1 or in_worker():
        return content

    if not (length := int(broadcast_one_to_all(np.int32(len(content))))):
        return b""
    room = np.frombuffer(content[:length].ljust(length), np.uint8)
    return np.asarray(broadcast_one_to_all(room), np.uint8).tobytes()
