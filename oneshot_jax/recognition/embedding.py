"""A model's features as plain vectors, out to other tools and back in."""

import io
import os
import zipfile
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from oneshot_jax.data.pictures import Picture
from oneshot_jax.fitting.extraction import read_all
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.recognition.lessons import Example, Lesson
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.files import PathLike, check_writable, write_atomically
from oneshot_jax.signals import Bits, Regions, Segments, as_vectors

_BLANK = Picture("a blank picture", np.zeros((64, 64, 3), np.uint8))


class Embedding(NamedTuple):
    """A row for each picture. `learn_many`, `predict` and `fit` take the saved file, or `(features, labels)`."""

    features: Float[np.ndarray, "pictures features"]
    labels: np.ndarray
    """As `learn_many` would give them, or empty text."""
    paths: np.ndarray

    def save(self, path: PathLike) -> None:
        """Write an `.npz` of the three arrays. It replaces only another such file."""
        check_replaceable(path)
        np.savez(content := io.BytesIO(), allow_pickle=False, **self._asdict())
        write_atomically(path, content.getvalue())


def check_replaceable(path: PathLike) -> None:
    check_writable(path)
    if not os.fspath(path).lower().endswith(".npz"):
        raise OneshotError(f"{path}: the name of a file of vectors ends in .npz.")
    if os.path.isfile(path) and os.path.getsize(path):
        held = zipfile.ZipFile(path).namelist() if zipfile.is_zipfile(path) else []
        if held != [f"{name}.npy" for name in Embedding._fields]:
            raise OneshotError(f"{path} exists and is not an earlier embedding, so it will not be replaced.")


def _from_vectors(scorer: Scorer, vectors: Sequence[Picture]) -> Any:
    like = scorer.signals([_BLANK])
    width = None if isinstance(like, Regions | Segments) else as_vectors(like).shape[1]
    for vector, row in zip(vectors, rows := read_all(Picture.array, vectors), strict=True):
        if len(row) != width:
            its_own = f", or vectors of {width} numbers as its `embed` gives" if width else ""
            raise OneshotError(
                f"{vector.name} is a vector of {len(row)} numbers. This model takes pictures{its_own}."
            )
    return Bits.pack(np.stack(rows) > 0.5) if isinstance(like, Bits) else np.stack(rows).astype(like.dtype)


def signals_of(scorer: Scorer, pictures: Sequence[Picture]) -> Any:
    """A model of pictures also takes the vectors that `embed` gave for them."""
    is_vector = np.array([picture.is_vector for picture in pictures])
    if scorer.features.array_rank or not is_vector.any():
        return scorer.signals(pictures)
    parts = [_from_vectors(scorer, [picture for picture in pictures if picture.is_vector])]
    if others := [picture for picture in pictures if not picture.is_vector]:
        parts.append(scorer.signals(others))
    return trees.take(trees.concatenate(parts), np.argsort(np.argsort(~is_vector, kind="stable")))


def vectors_of(scorer: Scorer, pictures: Sequence[Picture]) -> list[np.ndarray]:
    if isinstance(signals := signals_of(scorer, pictures), Regions | Segments):
        raise OneshotError("This model's features are sets of regions, and `embed` needs one vector a picture.")
    # A model of vectors centres them, and would do so again when they came back.
    return read_all(scorer.features.prepare, pictures) if scorer.features.array_rank else list(as_vectors(signals))


def same_by_vector(scorer: Scorer, lessons: Iterable[Lesson], pictures: Sequence[Picture]) -> dict[int, Example]:
    """By row, the examples that pictures are. `embed` keeps no digests, so vectors are known by their numbers."""
    examples = [example for lesson in lessons for example in lesson.examples]
    if scorer.features.array_rank or not examples or isinstance(examples[0].signals, Regions | Segments):
        return {}
    taught = as_vectors(trees.stack([example.signals for example in examples]))
    were_vectors = (Picture("", row).digest == own.digest for row, own in zip(taught, examples, strict=True))
    if not any(picture.is_vector for picture in pictures) and not any(were_vectors):
        return {}
    by_numbers = {row.tobytes(): example for row, example in zip(taught, examples, strict=True)}
    found = (by_numbers.get(row.tobytes()) for row in vectors_of(scorer, pictures))
    return {number: example for number, example in enumerate(found) if example}
