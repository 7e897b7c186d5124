"""What a recognizer keeps about the pictures it has seen."""

import io
from collections.abc import Callable, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import UInt8

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture, within
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.model.optional import Context
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError

_THUMBNAIL = (96, 96)


class Example(NamedTuple):
    """A picture that was taught, as much of it as relearning needs."""

    name: str
    digest: bytes
    """Of what was learned: the file, and the box in it."""
    signals: Any
    thumbnail: bytes = b""
    """A JPEG for reports, if one is kept."""
    box: tuple[int, int, int, int] | None = None
    file_digest: bytes = b""

    @property
    def id(self) -> str:
        return self.digest.hex()[:12]

    def is_called(self, name: str, label: str) -> bool:
        """By its id, its file's name, or a path that ends as one would from which it got this label."""
        own = file_name(self.name)
        end = own if PureWindowsPath(own).stem == label else f"{label}/{own}"
        return name in (self.id, self.name, own) or f"/{PureWindowsPath(name).as_posix()}".endswith(f"/{end}")


class Lesson(NamedTuple):
    """One learned class."""

    examples: tuple[Example, ...]
    posterior: Any


class KnownPictures(NamedTuple):
    """The pictures that were fitted on, so that none is later passed off as unseen."""

    classes: int
    names: Sequence[str]
    digests: UInt8[np.ndarray, "pictures 16"]

    @classmethod
    def of(cls, known: Dataset) -> KnownPictures:
        pictures = [*known.pictures, *known.background]
        labels = [*known.labels, *["background"] * len(known.background)]
        # The folders above a class are the user's own business, and a model may be shared.
        names = [f"{label}/{file_name(p.name)}" for label, p in zip(labels, pictures, strict=True)]
        return cls(len(known.classes), names, as_rows([picture.digest for picture in pictures]))


def file_name(name: str) -> str:
    """Without its folders, whichever system wrote them."""
    return PureWindowsPath(name).name


def as_rows(digests: Sequence[bytes]) -> UInt8[np.ndarray, "pictures 16"]:
    return np.frombuffer(b"".join(digests), np.uint8).reshape(-1, 16)


def thumbnail(picture: Picture, size: tuple[int, int] = _THUMBNAIL) -> bytes:
    within(picture.image(), size).save(encoded := io.BytesIO(), "JPEG", quality=85)
    return encoded.getvalue()


def distinct_examples(examples: Sequence[Example]) -> tuple[Example, ...]:
    """Examples are sorted by content and copies count once, so the order of teaching never matters."""
    best_first = sorted(examples, key=lambda example: not example.thumbnail)
    by_digest = {example.digest: example for example in reversed(best_first)}
    return tuple(by_digest[digest] for digest in sorted(by_digest))


def codes_of(scorer: Scorer, examples: Sequence[Example]) -> Any:
    return scorer.encode(trees.stack([example.signals for example in examples]))


def _usable_codes(scorer: Scorer, examples: Sequence[Example]) -> Any:
    codes = codes_of(scorer, examples)
    if faults := scorer.unusable(codes):
        raise OneshotError(
            "\n".join(f"{examples[row].name} cannot be an example: {why}." for row, why in faults.items())
        )
    return codes


def teach_many(scorer: Scorer, classes: Sequence[Sequence[Example]]) -> list[Lesson]:
    distinct = list(map(distinct_examples, classes))
    posteriors = scorer.learn_many([_usable_codes(scorer, examples) for examples in distinct]) if classes else []
    return [Lesson(examples, trees.to_host(one)) for examples, one in zip(distinct, posteriors, strict=True)]


def teach(scorer: Scorer, examples: Sequence[Example]) -> Lesson:
    return teach_many(scorer, [examples])[0]


def judge(
    scorer: Scorer, lessons: Sequence[Lesson], context: Context | None = None
) -> Callable[[Any], tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """From codes to log Bayes factors, queries x lessons: raw, their Monte Carlo errors, and calibrated."""
    posteriors = [lesson.posterior for lesson in lessons]
    joint = scorer.learn_together(posteriors, context or Context()) if scorer.learns_together else None

    def scores(codes: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if joint:
            raw, factors = joint.scores(codes)
            errors = np.zeros_like(raw)
        else:
            raw, errors = scorer.estimates(posteriors, codes)
            factors = raw
        pairs = zip(factors.T, lessons, strict=True)
        return (
            raw,
            errors,
            np.stack([scorer.calibrated(own, one.posterior, len(one.examples)) for own, one in pairs], 1),
        )

    return scores
