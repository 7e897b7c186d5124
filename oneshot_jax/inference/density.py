"""What NUTS, SVI, Laplace's method and importance sampling ask of a model: a differentiable log density."""

import functools
from abc import abstractmethod
from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from oneshot_jax.inference.gaussian_fit import Gaussian, Point, standard
from oneshot_jax.inference.method import DRAWS, Budget, Fit, Inference, Sites, bound_of
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_even_batches
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.kernels import brief, float64, kernel, program_kernel
from oneshot_jax.runtime.streams import Stream

_BATCH = 200


class Density(Protocol):
    """A tree of arrays. Its points are unconstrained, and discrete sites are summed out."""

    @property
    def shape(self) -> tuple[int, int]:
        """Of a point."""

    @property
    def needs_float64(self) -> bool: ...

    def terms(self, point: Point) -> Float[Array, " blocks"]: ...

    def prior_point(self, key: PRNGKeyArray) -> Point: ...

    def sites(self, point: Point, key: PRNGKeyArray) -> Sites:
        """The latent sites' values. The key draws discrete ones."""

    def label_free(self, sites: Sites) -> Sites:
        """What must be the same in all chains."""


@program_kernel
@brief
def _sites(density: Density, rows: tuple[Array, Array]) -> Sites:
    return jax.vmap(lambda point, seed: density.sites(point, jax.random.key(seed)))(*rows)


@program_kernel
@brief
def _label_free(density: Density, draws: Sites) -> Sites:
    return jax.vmap(density.label_free)(draws)


def label_free(density: Any, draws: Sites) -> Sites:
    return in_even_batches(functools.partial(_label_free, density), draws, _BATCH)


def sites_at(density: Density, points: np.ndarray, seed: int) -> Sites:
    seeds = Stream.POSTERIOR_DRAWS.rng(seed, 1).integers(2**31, size=len(points))
    return in_even_batches(functools.partial(_sites, density), (points, seeds), _BATCH)


@float64
@kernel
@brief
def placed(gaussian: Gaussian, white: Array) -> Array:
    return jax.vmap(gaussian.at)(white)


@program_kernel
def log_ratios(density: Density, gaussian: Gaussian, points: Array) -> Float[Array, "points blocks"]:
    """The log density less the Gaussian's."""
    own = gaussian.marginal(len(gaussian.mean))
    return jax.lax.map(lambda point: density.terms(point) - own(point), points, batch_size=16)


def normal_points(gaussian: Gaussian, count: int, seed: int) -> np.ndarray:
    return placed(gaussian, Stream.POSTERIOR_DRAWS.rng(seed).normal(size=(count, *gaussian.mean.shape)))


@program_kernel
def _approximate(density: Density, seed: Array, *, method: "DensityInference") -> tuple[Gaussian, Any]:
    return method.approximate(density, standard(jnp.zeros(density.shape)), jax.random.key(seed))


class DensityInference(Inference):
    is_exact: ClassVar[bool] = False
    """Its error falls to nothing with more work, so its Gaussian is only where integrals start from."""

    @abstractmethod
    def approximate(self, density: Density, start: Gaussian, key: PRNGKeyArray) -> tuple[Gaussian, Any]:
        """A Gaussian, and the curve of its bound if it has one. This is traced, and mapped over classes."""

    def sampled(self, density: Density, budget: Budget) -> Fit | None:
        """For a Markov chain method: a fit with its points and diagnostics, but no evidence."""
        return None

    def points(self, density: Density, gaussian: Gaussian, count: int, seed: int) -> np.ndarray:
        """Draws of the posterior for which `approximate` gave this Gaussian."""
        return normal_points(gaussian, count, seed)

    def gaussian(self, density: Density, seed: int) -> tuple[Gaussian, Any]:
        gaussian, curve = _approximate(density, np.int32(seed), method=self)
        if not all(np.isfinite(leaf).all() for leaf in gaussian):
            raise OneshotError(f"{self.title} broke down. {self.remedy}")
        return gaussian, curve

    def infer(self, density: Density, budget: Budget) -> Fit:
        """A fit with draws and the evidence, or a bound on it."""
        gaussian, curve = self.gaussian(density, budget.seed)
        points = self.points(density, gaussian, DRAWS, budget.seed)
        log_weights = log_ratios(density, gaussian, points[: DRAWS // 2]).sum(1)
        draws = trees.take(sites_at(density, points, budget.seed), None)
        if not np.isfinite(log_weights).all():
            return Fit(self.title, draws=draws, bound_curve=curve)
        return Fit(
            self.title, draws=draws, log_evidence=bound_of(log_weights), log_weights=log_weights, bound_curve=curve
        )
