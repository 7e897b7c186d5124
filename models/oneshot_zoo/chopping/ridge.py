"""Least-squares split predictors, which all share one Cholesky factor."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from oneshot_jax.model import Known
from oneshot_jax.plugin import setting
from oneshot_jax.preprocessing import validation
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.devices import resident
from oneshot_jax.runtime.kernels import kernel
from oneshot_jax.runtime.streams import Stream
from oneshot_zoo.chopping.linear import Linear, centred, choose_settings, gram
from oneshot_zoo.chopping.predictors import Gaussians, Predictors, Trainer

_SPREADS = (0.5, 0.0, 1.0)  # Ties go to the earlier.
_PICTURES_FOR_GAUSSIANS = 1024


@kernel
def _factorised(gram: Array, penalty: float, sums: Float[Array, "classes features"]) -> tuple[Array, Array]:
    """The Cholesky factor, and weights for each class. A split's weights are a signed sum of these."""
    ridge = (penalty * jnp.trace(gram) / len(gram) + 1e-20) * jnp.eye(len(gram))
    factor = jnp.linalg.cholesky(gram + ridge, symmetrize_input=False)
    return factor, jax.scipy.linalg.cho_solve((factor, True), sums.T).T


@kernel
def _predictors(
    factor: Array,
    means: Float[Array, "splits features"],
    noise: Float[Array, "splits features"],
    sample: Float[Array, "pictures features"],
    labels: Float[Array, "splits pictures"],
    spread: float,
) -> tuple[Array, Gaussians]:
    departures = jax.scipy.linalg.solve_triangular(factor, noise.T, trans=1, lower=True).T
    fitted, added = means @ sample.T, departures @ sample.T
    scale = spread * jnp.sqrt((fitted**2).sum(1) / ((added**2).sum(1) + 1e-30))[:, None]
    return means + scale * departures, Gaussians.of(fitted + scale * added, labels)


class Ridge(Linear):
    """Least squares on labels of -1 and +1, with each split's weights drawn from around the solution.

    The solutions alone span only the directions in which known classes differ. Draws, which have the shape of
    Bayesian regression's posterior, also see those in which new classes may.
    """

    batch: ClassVar[int | None] = 256

    spread: float | None = setting(None, "Of a draw's response, relative to the solution's. Chosen if unset.", ge=0)
    pictures: int = setting(20_000, "Known pictures used, at most.", ge=4)

    def _chosen(self, known: Known) -> tuple[float, float]:
        return choose_settings(known, self.penalty, _SPREADS if self.spread is None else [self.spread])

    def settled(self, known: Known) -> Ridge:
        penalty, spread = self._chosen(known)
        return self.replace(penalty=penalty, spread=spread)

    def trainer(self, known: Known) -> Trainer:
        vectors, mean, classes = centred(known, self.pictures)
        products = gram(vectors)  # First, so that the device works on it during the choice.
        penalty, spread = self._chosen(known)
        sums = validation.class_sums(vectors, classes)
        factor, solved = _factorised(products, penalty, np.pad(sums, ((0, -len(sums) % 128), (0, 0))))
        class_weights = np.asarray(solved)[: len(sums)]
        # Some of every class, since a split may have only a few.
        rows = validation.spread_sample(Known(vectors, classes, None, known.seed), _PICTURES_FOR_GAUSSIANS)
        rows = np.resize(rows, len(rows) + -len(rows) % _PICTURES_FOR_GAUSSIANS)
        sample = resident(vectors[rows])

        def train(splits: np.ndarray, numbers: np.ndarray) -> Predictors:
            noise = Stream.SPLIT_WEIGHTS.rng(known.seed, numbers[0]).random((len(splits), len(mean)), np.float32)
            weights, gaussians = trees.to_host(
                _predictors(factor, splits @ class_weights, noise - 0.5, sample, splits[:, classes[rows]], spread)
            )
            return Predictors(weights, -weights @ mean, gaussians)

        return train
