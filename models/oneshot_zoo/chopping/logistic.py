"""Split predictors by logistic regression."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
lazy import optax

from oneshot_jax.model import Known
from oneshot_jax.plugin import setting
from oneshot_jax.preprocessing.components import principal_axes
from oneshot_jax.runtime.devices import resident
from oneshot_jax.runtime.kernels import sharded
from oneshot_zoo.chopping.linear import Linear, centred, choose_settings
from oneshot_zoo.chopping.predictors import Gaussians, Predictors, Trainer


@sharded
def _logistic(
    shared: tuple[Array, Array], labels: Float[Array, "splits pictures"], *, steps: int
) -> tuple[Array, Gaussians]:

    whitened, penalties = shared
    optimiser = optax.adam(optax.cosine_decay_schedule(0.3, steps))

    def loss(weights: Array) -> Array:
        misfit = jnp.where(labels != 0, jax.nn.softplus(-labels * (weights @ whitened.T)), 0)
        return misfit.mean(1).sum() + (penalties * weights**2).sum() / 8

    def step(carry: Any, _: None) -> tuple[Any, None]:
        updates, state = optimiser.update(jax.grad(loss)(carry[0]), carry[1])
        return (carry[0] + updates, state), None

    start = jnp.zeros((len(labels), whitened.shape[1]))
    (weights, _), _ = jax.lax.scan(step, (start, optimiser.init(start)), length=steps)
    return weights, Gaussians.of(weights @ whitened.T, labels)


class Logistic(Linear):
    """Logistic regression by Adam, in whitened principal components, where it needs few steps."""

    pictures: int = setting(4000, "Known pictures used, at most.", ge=4)
    components: int = setting(512, "Principal components kept.", ge=1)
    steps: int = setting(60, "Steps of Adam.", ge=1)

    def settled(self, known: Known) -> Logistic:
        return self.replace(penalty=choose_settings(known, self.penalty, [0.0])[0])

    def trainer(self, known: Known) -> Trainer:
        vectors, mean, classes = centred(known, self.pictures)
        variances, axes = principal_axes(vectors, self.components)
        # Near zero the logistic loss is a quarter of the squared one, and `loss` scales the penalty to match.
        ridge = np.float32(choose_settings(known, self.penalty, [0.0])[0] * np.mean(vectors**2) + 1e-20)
        totals = variances + ridge
        basis = axes / np.sqrt(totals)
        shared = resident((vectors @ basis, ridge / totals))

        def train(splits: np.ndarray, numbers: np.ndarray) -> Predictors:
            weights, gaussians = _logistic(shared, splits[:, classes].astype(np.float32), steps=self.steps)
            return Predictors(weights @ basis.T, -(weights @ (mean @ basis)), gaussians)

        return train
