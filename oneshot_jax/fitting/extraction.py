"""Streaming pictures through features, with a disk cache for the costly ones."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture
from oneshot_jax.model import Features
from oneshot_jax.runtime import cache, limits, trees
from oneshot_jax.runtime.batches import bucket
from oneshot_jax.runtime.devices import job_map
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.files import cache_folder
from oneshot_jax.runtime.machines import divided
from oneshot_jax.runtime.progress import track
from oneshot_jax.runtime.threads import thread_map


def _chunks(pictures: Sequence[Picture], size: int) -> list[Sequence[Picture]]:
    return [pictures[start : start + size] for start in range(0, len(pictures), size)]


def _attempt[T](read: Callable[[Picture], T], pictures: Sequence[Picture], faults: list[str]) -> list[T]:
    results = []
    for picture in pictures:
        try:
            results.append(read(picture))
        except OneshotError as error:
            faults.append(str(error))
    return results


def _raise_any(faults: list[str]) -> None:
    if len(faults) > 1:
        raise OneshotError("\n  ".join([f"{len(faults)} pictures cannot be used:", *sorted(faults)]))
    if faults:
        raise OneshotError(faults[0])


def read_all[T](read: Callable[[Picture], T], pictures: Sequence[Picture]) -> list[T]:
    """`read` each picture on all cores. One error names every picture that fails."""
    faults: list[str] = []
    chunks = _chunks(pictures, 64)
    results = thread_map(lambda chunk: _attempt(read, chunk, faults), chunks)
    done = [item for chunk in track(results, "Reading pictures", len(chunks)) for item in chunk]
    _raise_any(faults)
    return done


def read_some[T](read: Callable[[Picture], T], pictures: Sequence[Picture], most: int) -> list[T]:
    """`read_all` of evenly spaced pictures. If one of them is broken, the error names all that are."""
    try:
        return read_all(read, pictures[:: -(-len(pictures) // most)])
    except OneshotError:
        read_all(lambda picture: read(picture) is None, pictures)
        raise


def check_readable(features: Features, pictures: Sequence[Picture]) -> None:
    read_all(lambda picture: features.prepare(picture) is None, pictures)


def check_files(features: Features, dataset: Dataset) -> None:
    """Before work that would otherwise meet broken files a few at a time."""
    check_readable(features, [p for p in (*dataset.pictures, *dataset.background) if callable(p.source)])


def _batches(features: Features, state: Any, pictures: Sequence[Picture]) -> Iterator[Any]:
    extractor = features.extractor(state)
    faults: list[str] = []

    def run(chunk: Sequence[Picture]) -> Any:
        prepared = _attempt(features.prepare, chunk, faults)
        if faults:
            return None
        for picture, arrays in zip(chunk, prepared, strict=True):
            if features.array_rank and arrays.shape != first_shape:
                faults.append(f"{picture.name}: has shape {arrays.shape}, unlike {first_shape}.")
                return None
        batch = trees.padded(trees.stack(prepared), bucket(len(chunk), features.batch))
        return trees.take(trees.to_host(extractor(batch)), slice(len(chunk)))

    first_shape = features.prepare(pictures[0]).shape if features.array_rank else None
    chunks = _chunks(pictures, features.batch)
    for signals in track(job_map(run, chunks), "Extracting features", len(chunks)):
        if not faults:
            yield signals
    _raise_any(faults)


def _check_memory(one: Any, count: int) -> None:
    limits.MEMORY.check(
        count * sum(leaf.nbytes for leaf in jax.tree.leaves(one)), "Features", "Lower data.per_class."
    )


def _fresh(features: Features, state: Any, pictures: Sequence[Picture]) -> Any:
    done: list[Any] = []
    for signals in _batches(features, state, pictures):
        if not done:
            _check_memory(trees.take(signals, 0), len(pictures))
        done.append(signals)
    return trees.concatenate(done)


def _cached(features: Features, state: Any, pictures: Sequence[Picture]) -> Any:
    folder = cache_folder("features") / trees.digest(features.fingerprint(), state)
    paths = [folder / digest.hex() for digest in read_all(lambda picture: picture.digest, pictures)]
    rows = {}
    for path in set(paths):
        rows[path] = cache.read_tree(path, features.signal_type)
        _check_memory(rows[path], len(paths))
    missing = {path: picture for path, picture in zip(paths, pictures, strict=True) if rows[path] is None}
    unread = [picture for path, picture in zip(paths, pictures, strict=True) if path in missing]
    if len(unread) > 1:
        check_readable(features, unread)
    waiting = iter(missing)
    for signals in _batches(features, state, list(missing.values())) if missing else ():
        _check_memory(trees.take(signals, 0), len(paths))
        for row in range(trees.length(signals)):
            path = next(waiting)
            rows[path] = trees.take(signals, row)
            cache.write_tree(path, rows[path])
    return trees.stack([rows[path] for path in paths])


def extract(features: Features, state: Any, pictures: Sequence[Picture]) -> Any:
    """The signals of one or more pictures, in order."""
    work = functools.partial(_cached if features.costly else _fresh, features, state)
    return work(pictures) if features.array_rank else divided(work, pictures)  # Arrays are no work to share.
