"""Calling kernels on batches of a few fixed lengths, so that they rarely compile."""

from collections.abc import Callable

from oneshot_jax.runtime import trees
from oneshot_jax.runtime.devices import devices, job_map, share_map


def bucket(count: int, largest: int) -> int:
    """The batch length that holds `count` rows: a power of eight, or `largest`."""
    size = 1
    while size < min(count, largest):
        size *= 8
    return min(size, largest)


def in_batches[T, R](function: Callable[[T], R], rows: T, largest: int) -> R:
    """Apply a row-wise function in batches of a few fixed lengths, so that it rarely compiles."""
    count = trees.length(rows)

    def run(start: int) -> R:
        used = min(largest, count - start)
        batch = trees.padded(trees.take(rows, slice(start, start + used)), bucket(used, largest))
        return trees.take(trees.to_host(function(batch)), slice(used))

    return run(0) if count <= largest else trees.concatenate(list(job_map(run, range(0, count, largest))))


def in_even_batches[T, R](function: Callable[[T], R], rows: T, size: int) -> R:
    """`in_batches` of one length only, for a function that is slow to compile."""
    count = trees.length(rows)
    return trees.take(in_batches(function, trees.padded(rows, count + -count % size), size), slice(count))


def in_shares[T, R](function: Callable[[T], R], rows: T, each: int) -> R:
    """Apply a `sharded` function to `each` rows a device at a time, and on all cores of a lone device."""
    size = each * devices()
    shares = [trees.take(rows, slice(start, start + size)) for start in range(0, trees.length(rows), size)]
    return trees.concatenate(list(share_map(function, shares)))
