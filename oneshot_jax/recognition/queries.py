"""Taking any number of pictures a batch at a time, and setting aside those that cannot be read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from PIL import Image

from oneshot_jax.data.pictures import Picture
from oneshot_jax.fitting.extraction import check_readable, read_all
from oneshot_jax.model import Features
from oneshot_jax.recognition.predictions import Skipped
from oneshot_jax.runtime.errors import OneshotError, note

BATCH = 2048
_MOST_BYTES = 256 * 10**6


def _bytes_held(picture: Picture) -> int:
    source = picture.source
    return 4 * source.width * source.height if isinstance(source, Image.Image) else getattr(source, "nbytes", 0)


def _batches(pictures: Iterable[Picture], most: int) -> Iterator[list[Picture]]:
    batch, held = [], 0
    for picture in pictures:
        batch.append(picture)
        held += _bytes_held(picture)
        if len(batch) >= most or held >= _MOST_BYTES:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def _files(pictures: Sequence[Picture]) -> list[Picture]:
    return [picture for picture in pictures if callable(picture.source)]


def _skipping(features: Features, work: Callable[[list[Picture]], list[Any]], batch: list[Picture]) -> list[Any]:
    def fault(picture: Picture) -> Skipped | None:
        try:
            if not picture.is_vector or features.array_rank:
                features.prepare(picture)
        except OneshotError as error:
            return Skipped(picture.name, str(error))
        return None

    faults = read_all(fault, batch)
    sound = [picture for picture, found in zip(batch, faults, strict=True) if not found]
    results = iter(work(sound) if sound else ())
    for found in filter(None, faults):
        note(f"Skipped {found.error}")
    return [found or next(results) for found in faults]


def each_result(
    features: Features,
    work: Callable[[list[Picture]], list[Any]],
    pictures: Iterable[Picture],
    skip_broken: bool,
    most: int = BATCH,
) -> Iterator[Any]:
    """`work` gives a result for each picture of a batch. Of a list, one error names all the broken files."""
    listed = pictures if isinstance(pictures, Sequence) and len(pictures) > most and not skip_broken else ()
    if features.costly:
        check_readable(features, _files(listed))
    done = 0
    for batch in _batches(pictures, most):
        try:
            results = work(batch)
        except OneshotError:
            if not skip_broken:
                check_readable(features, _files(listed[done:]))
                raise
            results = _skipping(features, work, batch)
        done += len(batch)
        yield from results
