"""Stochastic variational inference on any NumPyro program with continuous latent sites."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array
from numpyro.distributions import MultivariateNormal
from numpyro.infer import init_to_median
from numpyro.infer.util import initialize_model

from oneshot_jax import trees
from oneshot_jax.inference.summary import DRAWS
from oneshot_jax.parallel import float64, in_shares, sharded

_CURVE_POINTS = 50


def run_svi(
    program: Callable[[], Any],
    record: Callable[[dict[str, Any]], Any],
    steps: int,
    learning_rate: float,
    restarts: int,
    seed: int,
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Fit a full-covariance Gaussian to the unconstrained sites, as NumPyro's `AutoMultivariateNormal` does.

    That guide keeps state from its first call, so cannot be restarted inside one compiled function.
    Gives the best run's `record` of each draw, the draws' log importance weights, and the bound's curve.
    """
    optimiser = optax.chain(
        optax.clip_by_global_norm(100), optax.adam(optax.cosine_decay_schedule(learning_rate, steps))
    )

    def run(key: Array) -> tuple[Any, Array, Array]:
        start_key, fit_key, draw_key = jax.random.split(key, 3)
        model = initialize_model(start_key, program, init_strategy=init_to_median(num_samples=3))
        start, unravel = ravel_pytree(model.param_info.z)
        size = len(start)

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
        (guide, _), bounds = jax.lax.scan(
            step, (guide, optimiser.init(guide)), jax.random.split(fit_key, steps)
        )
        points, log_weights = jax.lax.map(lambda key: draw(guide, key), jax.random.split(draw_key, DRAWS))
        curve = bounds[steps % _CURVE_POINTS :].reshape(_CURVE_POINTS, -1).mean(1)
        return jax.lax.map(lambda point: record(model.postprocess_fn(point)), points), log_weights, curve

    runs = float64(sharded(lambda _, keys: jax.lax.map(run, keys)))
    keys = np.asarray(jax.random.split(jax.random.PRNGKey(seed), restarts))
    results = in_shares(lambda keys: runs(None, keys), keys, 1)
    return trees.take(results, np.nan_to_num(results[1].mean(1), nan=-np.inf).argmax())
