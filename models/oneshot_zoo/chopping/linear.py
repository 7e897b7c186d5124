"""What the linear split learners share: a sample's Gram matrix, and the choice of penalty."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from oneshot_jax.model import Known
from oneshot_jax.plugin import setting
from oneshot_jax.preprocessing import validation
from oneshot_jax.runtime import limits, trees
from oneshot_jax.runtime.kernels import kernel
from oneshot_jax.signals import as_vectors
from oneshot_zoo.chopping.predictors import Learner

_PENALTIES = (0.3, 1.0, 0.1, 3.0, 0.03, 10.0)  # Ties go to the earlier.
_PICTURES_FOR_PENALTY = 600
_ROWS = 512


class Linear(Learner):
    penalty: float | None = setting(None, "Relative to the features' mean variance. Chosen if unset.", ge=1e-3)


def centred(known: Known, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sample's vectors less their mean, that mean, and their classes."""
    rows = validation.spread_sample(known, most)
    vectors = as_vectors(trees.take(known.signals, rows))
    mean = vectors.mean(0)
    return vectors - mean, mean, known.classes[rows]


def choose_settings(known: Known, penalty: float | None, spreads: Sequence[float]) -> tuple[float, float]:
    """The ridge penalty, and the spread of draws, whose responses best tell unseen classes apart.

    Two pictures' responses have a product that is known in closed form, so this tries all splits at once.
    """
    penalties = _PENALTIES if penalty is None else [penalty]
    errors = np.zeros((len(penalties), len(spreads)))
    if errors.size == 1:
        return penalties[0], spreads[0]
    vectors, mean, classes = centred(known, _PICTURES_FOR_PENALTY)
    kept = classes < _PICTURES_FOR_PENALTY // 2
    vectors, classes = vectors[kept], classes[kept]
    products = vectors @ vectors.T
    for fold in validation.folds(known):
        trained = ~np.isin(classes, fold.held_out)
        values, axes = np.linalg.eigh(products[np.ix_(trained, trained)])
        tried = as_vectors(trees.take(known.signals, fold.tried)) - mean
        plain, along = tried @ tried.T, tried @ vectors[trained].T @ axes
        targets, pairs = (
            validation.class_sums(axes, classes[trained]).T,
            validation.Pairs(known.classes[fold.tried]),
        )
        for row, relative in zip(errors, penalties, strict=True):
            ridge = np.float32(relative * (values.sum() / len(mean) + 1e-20))
            totals = values.clip(0) + ridge
            scores, share = along / totals @ targets, values.clip(0) / totals
            fitted, added = scores @ scores.T, (plain - along / totals @ along.T) / ridge
            # Each is scaled by its mean square on the training pictures, as a draw is.
            scale = ((share[:, None] * targets) ** 2).sum() / (share.sum() + 1e-20)
            row += [pairs.error(fitted + spread**2 * scale * added) for spread in spreads]
    best = divmod(int(errors.argmin()), len(spreads))
    return penalties[best[0]], spreads[best[1]]


@kernel
def _add_gram(gram: Float[Array, "features features"], rows: Float[Array, "rows features"]) -> Array:
    return gram + rows.T @ rows


def gram(vectors: Float[np.ndarray, "pictures features"]) -> Any:
    limits.MEMORY.check(12 * vectors.shape[1] ** 2, "A linear learner", "Use fewer features.")
    total: Any = np.zeros((vectors.shape[1],) * 2, np.float32)
    for start in range(0, len(vectors), _ROWS):
        rows = vectors[start : start + _ROWS]
        total = _add_gram(total, np.pad(rows, ((0, _ROWS - len(rows)), (0, 0))))
    return total
