"""Dealing jobs out to several machines, and keeping those in step."""

from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
lazy from jax.experimental.multihost_utils import process_allgather

from oneshot_jax.runtime import trees
from oneshot_jax.runtime.devices import job_map, on_local_devices
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.kernels import float64
from oneshot_jax.runtime.threads import in_worker


def _in_step() -> bool:
    """There are other machines, and they are making this same call."""
    return jax.process_count() > 1 and not in_worker()


def machine_map[T](
    function: Callable[[T], np.ndarray], items: Sequence[T], sizes: Sequence[int]
) -> Iterator[np.ndarray]:
    """`job_map` dealt out to every machine. Results are flat float arrays of these sizes, and all get them all."""
    if not _in_step():
        yield from job_map(function, items)
        return

    own, ends = range(jax.process_index(), len(items), jax.process_count()), np.cumsum(sizes)
    results = np.zeros(ends[-1])
    for number, result in zip(own, on_local_devices(lambda n: function(items[n]), own), strict=True):
        results[ends[number] - sizes[number] : ends[number]] = result
    yield from np.split(float64(process_allgather)(results).sum(0), ends[:-1])


def _from_every_process(content: bytes) -> list[bytes]:
    lengths = process_allgather(np.int32(len(content)))
    if not lengths.any():
        return [b""] * len(lengths)
    padded = process_allgather(np.frombuffer(content.ljust(lengths.max()), np.uint8))
    return [row[:length].tobytes() for row, length in zip(padded, lengths, strict=True)]


def from_first_process(content: bytes) -> bytes:
    """Clocks and caches differ between machines, and all must take the same path."""
    return _from_every_process(b"" if jax.process_index() else content)[0] if _in_step() else content


def divided[T, R](function: Callable[[Sequence[T]], R], items: Sequence[T]) -> R:
    """`function` gives a tree with a row an item. Each machine does a share, and all get every row or fault."""
    if not _in_step() or len(items) < (count := jax.process_count()):
        return function(items)
    result, fault = None, ""
    try:
        result = function(items[jax.process_index() :: count])
    except OneshotError as error:
        fault = str(error)
    if faults := dict.fromkeys(filter(None, _from_every_process(fault.encode(errors="surrogatepass")))):
        raise OneshotError(b"\n".join(faults).decode(errors="surrogatepass"))
    shares = float64(process_allgather)(trees.padded(result, -(-len(items) // count)))
    return jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(count * x.shape[1], *x.shape[2:])[: len(items)], shares)


def alone[R](job: Callable[[], R]) -> R:
    """Work that the other machines do not join, such as a report."""
    return next(on_local_devices(lambda _: job(), [None])) if _in_step() else job()
