"""Stochastic variational inference on any NumPyro program with continuous latent sites."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array
from numpyro.distributions import MultivariateNormal

from oneshot_jax.inference.sampling import Program, host_keys, initialised
from oneshot_jax.inference.summary import DRAWS
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_shares
from oneshot_jax.runtime.kernels import float64, sharded

_CURVE_POINTS = 50


class Optimisation(NamedTuple):
    program: Program
    record: Callable[..., Any]
    """From the data and the sites' values, what to keep of a draw."""
    steps: int
    learning_rate: float


def _run(data: Any, key: Array, job: Optimisation) -> tuple[Any, Array, Array]:
    start_key, fit_key, draw_key = jax.random.split(key, 3)
    model = initialised(job.program, data, start_key)
    start, unravel = ravel_pytree(model.param_info.z)
    size, schedule = len(start), optax.cosine_decay_schedule(job.learning_rate, job.steps)
    optimiser = optax.chain(optax.clip_by_global_norm(100), optax.adam(schedule))

    def draw(guide: tuple[Array, Array, Array], key: Array) -> tuple[Any, Array]:
        mean, log_scale, lower = guide
        # Scaled down, or Adam's equal steps in so many entries would swamp the diagonal.
        root = jnp.exp(log_scale)[:, None] * (jnp.eye(size) + jnp.tril(lower, -1) / size**0.5)
        normal = MultivariateNormal(mean, scale_tril=root, validate_args=False)
        point = normal.sample(key)
        return unravel(point), -model.potential_fn(unravel(point)) - normal.log_prob(point)

    def step(carry: Any, key: Array) -> tuple[Any, Array]:
        guide, state = carry
        loss, gradient = jax.value_and_grad(lambda guide: -draw(guide, key)[1])(guide)
        updates, state = optimiser.update(gradient, state)
        return (optax.apply_updates(guide, updates), state), -loss

    guide = start, jnp.full(size, -2.3), jnp.zeros((size, size))
    (guide, _), bounds = jax.lax.scan(step, (guide, optimiser.init(guide)), jax.random.split(fit_key, job.steps))
    points, log_weights = jax.lax.map(lambda key: draw(guide, key), jax.random.split(draw_key, DRAWS))
    kept = jax.lax.map(lambda point: job.record(data, model.postprocess_fn(point)), points)
    return kept, log_weights, bounds[job.steps % _CURVE_POINTS :].reshape(_CURVE_POINTS, -1).mean(1)


@float64
@sharded
def _runs(data: Any, keys: Array, *, job: Optimisation) -> tuple[Any, Array, Array]:
    return jax.lax.map(lambda key: _run(data, key, job), keys)


def run_svi(job: Optimisation, data: Any, restarts: int, seed: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """Fit a full-covariance Gaussian to the unconstrained sites, as NumPyro's `AutoMultivariateNormal` does.

    That guide keeps state from its first call, so cannot be restarted inside one compiled function.
    Gives the best run's record of each draw, the draws' log importance weights, and the bound's curve.
    """
    results = in_shares(functools.partial(_runs, data, job=job), host_keys(seed, restarts), 1)
    return trees.take(results, np.nan_to_num(results[1].mean(1), nan=-np.inf).argmax())
