"""Choosing a setting on known classes: by the pair error on classes that a trial fit has not seen."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from oneshot_jax.data.dataset import evenly_spaced
from oneshot_jax.model import Known
from oneshot_jax.runtime.streams import Stream

_FOLDS = 3
_PICTURES_TRIED = 320


class Fold(NamedTuple):
    held_out: Int[np.ndarray, " classes"]
    tried: Int[np.ndarray, " pictures"]
    """Some pictures of the held-out classes."""


def folds(known: Known) -> Iterator[Fold]:
    """None, if there are too few classes to spare any."""
    rng = Stream.VALIDATION_FOLDS.rng(known.seed)
    if len(known.rows) < 2 * _FOLDS:
        return
    for held_out in np.array_split(rng.permutation(len(known.rows)), _FOLDS):
        classes = held_out[: _PICTURES_TRIED // 4]
        yield Fold(
            held_out,
            np.concatenate([rng.permutation(known.rows[c])[: _PICTURES_TRIED // len(classes)] for c in classes]),
        )


def unit(vectors: Float[np.ndarray, "n d"]) -> Float[np.ndarray, "n d"]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def equal_error_rate(same: Float[np.ndarray, " same"], different: Float[np.ndarray, " different"]) -> float:
    """Where misses equal false alarms. Tied scores move together, and an empty side gives chance."""
    if not len(same) or not len(different):
        return 0.5
    # Two plain sorts are many times as fast as a whole ROC curve, and this runs for every setting tried.
    same, different = np.sort(same), np.sort(different)
    levels = same[np.append(True, same[1:] > same[:-1])]
    # The shares below, and then up to, each level: the corners of the curve.
    misses, rejections = (
        np.stack([np.searchsorted(scores, levels, "left"), np.searchsorted(scores, levels, "right")], 1).ravel()
        / len(scores)
        for scores in (same, different)
    )
    return float(np.interp(1, misses + rejections, misses))


class Pairs:
    """Every pair of some pictures."""

    def __init__(self, classes: Int[np.ndarray, " pictures"]):
        same = classes[:, None] == classes
        self._sides = [np.flatnonzero(np.triu(side, 1)) for side in (same, ~same)]

    def error(self, products: Float[np.ndarray, "pictures pictures"]) -> float:
        """The equal-error rate of telling pairs apart by their cosine, given the pictures' inner products."""
        lengths = np.sqrt(np.maximum(products.diagonal(), 1e-30))
        cosines = (products / lengths / lengths[:, None]).ravel()
        return equal_error_rate(*(cosines[side] for side in self._sides))


def pair_error(vectors: Float[np.ndarray, "pictures d"], classes: Int[np.ndarray, " pictures"]) -> float:
    return Pairs(classes).error(vectors @ vectors.T)


def spread_sample(known: Known, most: int) -> np.ndarray:
    """Row numbers of about `most` pictures, with at least two from every class that has two."""
    return np.concatenate([evenly_spaced(rows, max(most // len(known.rows), 2)) for rows in known.rows])


def class_sums(vectors: Float[np.ndarray, "pictures d"], classes: np.ndarray) -> Float[np.ndarray, "classes d"]:
    """For rows that are grouped by class."""
    return np.add.reduceat(vectors, np.flatnonzero(np.diff(classes, prepend=-1)))
