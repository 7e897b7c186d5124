"""Stochastic variational inference, by NumPyro's SVI and autoguides."""

from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
lazy import numpyro
lazy import optax
lazy from numpyro import distributions, infer
lazy from numpyro.infer import autoguide

from oneshot_jax.distributions.small_matrices import log_diagonal
from oneshot_jax.inference.density import Density, DensityInference
from oneshot_jax.inference.gaussian_fit import Gaussian, Terms, fit_diagonal, fit_gaussian
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees

_CURVE_POINTS = 50
_PAIRS = 2


class _WhiteElbo(NamedTuple):
    """The ELBO, with the standard normal as a control variate, so that a Gaussian posterior leaves no noise."""

    terms: Terms
    shape: tuple[int, int]
    can_infer_discrete: bool = False

    def loss(self, key: PRNGKeyArray, params: Any, model: Any, guide: Any) -> Array:
        mean, root = params["auto_loc"], params.get("auto_scale_tril", params.get("auto_scale"))
        drawn = guide.sample_posterior(key, params, sample_shape=(_PAIRS,))["white"].reshape(_PAIRS, -1)
        points = jnp.concatenate([drawn, 2 * mean.ravel() - drawn]).reshape(-1, *self.shape[::-1]).mT
        excess = jax.vmap(self.terms)(points).sum(1) + (points**2).sum((1, 2)) / 2
        log_root = log_diagonal(root) if root.ndim > 1 else jnp.log(root)
        entropy = log_root.sum() + mean.size / 2 * (1 + jnp.log(2 * jnp.pi))
        return ((mean**2).sum() + (root**2).sum()) / 2 - excess.mean() - entropy


class Svi(DensityInference):
    """A Gaussian over the unconstrained sites, by Adam."""

    title: ClassVar[str] = "SVI"
    remedy: ClassVar[str] = "Try inference.guide = 'full', more inference.steps or restarts, or 'nuts'."

    guide: Literal["diagonal", "full"] = setting("full", "The Gaussian's covariance.")
    steps: int = setting(1000, "Steps of Adam.", ge=50)
    learning_rate: float = setting(0.01, "In posterior deviations. It falls to nothing along a cosine.", gt=0)
    restarts: int = setting(1, "Starts. All but the first are draws of the prior, and the best is continued.", ge=1)

    def _start(self, density: Density, start: Gaussian, key: PRNGKeyArray) -> Gaussian:
        """Steps of a fixed size suit only coordinates in which the posterior is near the standard normal."""
        if self.restarts > 1:
            keys = jax.random.split(key, self.restarts + 1)
            noise = jax.random.normal(keys[0], (32, *density.shape))

            def tried(key: PRNGKeyArray) -> tuple[Gaussian, Array]:
                fitted = fit_diagonal(density.terms, Gaussian.diagonal(density.prior_point(key), 0.1))
                return fitted, jax.vmap(fitted.whitened(density.terms))(noise).mean(0).sum()

            fits, bounds = jax.lax.map(tried, keys[1:])
            start = trees.take(fits, jnp.nanargmax(bounds))
        rough = fit_gaussian(density.terms, start)
        if self.guide == "full" or rough.is_diagonal:
            return rough
        return fit_diagonal(density.terms, Gaussian.diagonal(rough.mean, rough.scale))

    def _optimised(self, terms: Terms, shape: tuple[int, int], key: PRNGKeyArray) -> tuple[Gaussian, Array]:
        def model() -> None:
            """Only gives the guide its shape: the loss holds the terms."""
            with numpyro.plate("blocks", shape[1]):
                numpyro.sample("white", distributions.Normal().expand(shape[:1]).to_event())

        is_full = self.guide == "full" and shape[0] > 1
        family = autoguide.AutoBatchedMultivariateNormal if is_full else autoguide.AutoDiagonalNormal
        # A guide keeps state from its first call, so each trace makes its own.
        guide = family(model, init_loc_fn=infer.init_to_feasible, init_scale=1.0)
        # Adam's equal steps in the many entries of a triangle would swamp its diagonal.
        slowed = optax.masked(optax.scale(shape[0] ** -0.5), lambda params: {n: "tril" in n for n in params})
        adam = optax.adam(optax.cosine_decay_schedule(self.learning_rate, self.steps))
        loss = _WhiteElbo(terms, shape)
        svi = infer.SVI(model, guide, optax.chain(optax.clip(100), adam, slowed), loss)
        state, losses = jax.lax.scan(lambda state, _: svi.stable_update(state), svi.init(key), length=self.steps)
        params = svi.get_params(state)
        mean = params["auto_loc"].reshape(shape[::-1]).T
        curve = -losses[self.steps % _CURVE_POINTS :].reshape(_CURVE_POINTS, -1).mean(1)
        if is_full:
            return Gaussian(mean, params["auto_scale_tril"], log_diagonal(params["auto_scale_tril"])), curve
        return Gaussian.diagonal(mean, params["auto_scale"].reshape(shape[::-1]).T), curve

    def approximate(self, density: Density, start: Gaussian, key: PRNGKeyArray) -> tuple[Gaussian, Any]:
        start_key, key = jax.random.split(key)
        rough = self._start(density, start, start_key)
        inner, curve = self._optimised(rough.whitened(density.terms), density.shape, key)
        return rough.composed(inner), curve
