"""The space that the hierarchy lives in: directions, after whitening how the pictures of one class differ."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from oneshot_jax.model import Known
from oneshot_jax.preprocessing.whitening import Recipe, Sample, Whitening
from oneshot_jax.signals import as_vectors
from oneshot_zoo.hierarchy.episodes import source_of

_MOST_AXES = 1024


class Codes(NamedTuple):
    directions: Float[np.ndarray, "pictures axes"]
    lengths: Float[np.ndarray, "pictures 2"]
    """Logarithms of the embedding's, and of its offset from the centre. Vague pictures have short ones."""

    def at(self, rows: Any) -> Codes:
        return Codes(self.directions[rows], self.lengths[rows])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt((vectors**2).sum(-1, keepdims=True) + 1e-30)


def _across_variants(known: Known) -> Known:
    """A thing is one class in every variant of its source, so that whitening also plays down their styles."""
    things = [source_of(label) + label[label.find("/") :] if "/" in label else label for label in known.labels]
    labels, numbers = np.unique(things, return_inverse=True)
    return replace(known, classes=numbers[known.classes], groups=None, labels=labels.tolist())


def fit(known: Known, shrinkage: float) -> Whitening:
    centre, basis = Sample(_across_variants(known), _MOST_AXES).whitening(Recipe(False, shrinkage, 0.0))
    # Only directions are used, so half precision loses nothing that matters and halves a saved model.
    return Whitening(centre, (basis / np.abs(basis).max()).astype(np.float16))


def encode(whitening: Whitening, signals: Any) -> Codes:
    offsets = (vectors := as_vectors(signals)) - whitening.centre
    lengths = np.stack([np.linalg.norm(part, axis=1) for part in (vectors, offsets)], 1)
    return Codes(unit(offsets @ whitening.basis.astype(np.float32)), np.log(lengths + 1e-30))
