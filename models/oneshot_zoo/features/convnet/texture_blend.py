"""Texture histograms beside a network's embedding, in the proportion that serves unseen classes best.

With few known classes a network learns those classes, and histograms carry over better. With many it is the
other way round.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from oneshot_jax.model import Known
from oneshot_jax.preprocessing import validation
from oneshot_jax.preprocessing.whitening import Recipe, Sample, Whitening
from oneshot_jax.runtime.streams import Stream

SIDE = 38
_SHARES = (0.5, 0.3, 0.7, 0.15, 0.85, 0.0)  # Ties go to the earlier.
_PICTURES_TRIED = 400


class Blend(NamedTuple):
    whitening: Whitening
    share: Float[np.ndarray, ""]
    """Of the cosine between two pictures, the part that their textures decide."""

    def __call__(self, embeddings: Any, textures: Any) -> np.ndarray:
        whitened = validation.unit((np.asarray(textures) - self.whitening.centre) @ self.whitening.basis)
        return np.hstack([np.sqrt(1 - self.share) * embeddings, np.sqrt(self.share) * whitened], dtype=np.float32)


class Trial(NamedTuple):
    """Pictures of the classes that one network did not train on."""

    rows: Int[np.ndarray, " pictures"]
    embeddings: Float[np.ndarray, "pictures embedding"]


def spared_classes(classes: int, network: int, seed: int) -> np.ndarray:
    """A sixth of them, other ones for each network. None if there are too few."""
    count = max(classes // 6, 2) * (classes >= 6)
    return np.roll(Stream.SPARED_CLASSES.rng(seed).permutation(classes), -network * count)[:count]


def tried_rows(known: Known, spared: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(np.isin(known.classes, spared[: _PICTURES_TRIED // 4]))
    return rows[:: len(rows) // _PICTURES_TRIED + 1]


def _whitening(known: Known) -> Whitening:
    sample = Sample(known, dimensions=min(384, len(known.classes)))
    return sample.whitening(Recipe(standardised=False, shrinkage=0.3, emphasis=0.5))


def fit_blend(known: Known, share: float | None, trials: Sequence[Trial]) -> Blend:
    """`known` holds the textures. Without a `share`, the trials choose one."""
    errors = np.zeros(len(_SHARES))
    for rows, embeddings in trials:
        classes = known.classes[rows]
        whitening = _whitening(known.of_classes(~np.isin(np.arange(len(known.rows)), classes)))
        blends = (Blend(whitening, np.array(option))(embeddings, known.signals[rows]) for option in _SHARES)
        errors += [validation.pair_error(blended, classes) for blended in blends]
    return Blend(_whitening(known), np.array(_SHARES[errors.argmin()] if share is None else share, np.float32))
