"""Pictures as the constellation sees them: regions from left to right, described against the background."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import CERTAIN, NormalWishart, Statistics
from oneshot_jax.inference.mixture import Mixture, fit_mixture
from oneshot_jax.preprocessing.components import principal_axes
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.executables import cached_on_disk
from oneshot_jax.runtime.kernels import float64, kernel
from oneshot_jax.signals import Regions

_MOST_REGIONS = 30_000


class Scene(NamedTuple):
    """Absent regions come last."""

    position: Float[Array, "... regions 2"]
    radius: Float[Array, "... regions"]
    appearance: Float[Array, "... regions appearance"]
    log_background: Float[Array, "... regions"]
    """The density of each appearance under the background."""
    present: Bool[Array, "... regions"]


class Background(NamedTuple):
    """Principal components of background regions (section 3.1), and their density in that basis."""

    centre: Float[np.ndarray, " descriptor"]
    basis: Float[np.ndarray, "descriptor appearance"]
    """Scaled so that background appearances have mean 0 and covariance I."""
    density: Mixture


@float64
@kernel
def _seeded(prior: Mixture, points: Array, weights: Array) -> Mixture:
    return prior.update(Statistics.of(points, weights))


def _of_one_length(points: Any) -> Any:
    """The length is that of a typical whitened point."""
    return points * ((points**2).mean(-1, keepdims=True) + 1e-12) ** -0.5


def fit_background(regions: Regions, dimensions: int, components: int, normalised: bool, seed: int) -> Background:
    rng, descriptors = np.random.default_rng(seed), regions.descriptor[regions.present]
    if dimensions > descriptors.shape[1] or len(descriptors) <= 2 * dimensions:
        raise OneshotError(
            f"model.dimensions is {dimensions}, and the background has only {len(descriptors)} regions with "
            f"{descriptors.shape[1]} numbers each. Lower it, or give more pictures with detail in them."
        )
    descriptors = descriptors[rng.permutation(len(descriptors))[:_MOST_REGIONS]].astype(float)
    centre = descriptors.mean(0)
    variances, axes = principal_axes(descriptors - centre, dimensions)
    basis = axes / np.sqrt(np.maximum(variances, 1e-9 * variances[0] + 1e-30))
    if normalised and components == 1:
        # The same density for every region. A fitted one would reward regions for being rare, whatever was taught.
        standard = NormalWishart.around(np.zeros((1, dimensions)), np.eye(dimensions), CERTAIN, CERTAIN)
        return Background(centre, basis, Mixture(Dirichlet(np.ones(1)), standard))
    points = (descriptors - centre) @ basis
    points = _of_one_length(points) if normalised else points
    vague = NormalWishart.around(np.zeros((components, dimensions)), np.eye(dimensions), 1.0, dimensions + 2.0)
    prior = Mixture(Dirichlet(np.ones(components)), vague)
    nearest = (points[:components] @ points.T).argmax(0) == np.arange(components)[:, None]
    start = _seeded(prior, points, nearest.astype(float))
    return Background(centre, basis, fit_mixture(prior, start, points, tolerance=1e-2, max_iterations=60).posterior)


@float64
@cached_on_disk
@kernel
def as_scenes(background: Background, regions: Regions, *, normalised: bool) -> Scene:
    def one(regions: Any) -> Scene:
        x, y = regions.position.T
        order = jnp.lexsort((y, x, ~regions.present))
        appearance = (regions.descriptor - background.centre) @ background.basis
        appearance = _of_one_length(appearance) if normalised else appearance
        radius = jnp.where(regions.present, regions.radius, 1)
        scene = Scene(
            regions.position,
            radius,
            appearance,
            background.density.log_predictive(appearance),
            regions.present,
        )
        return jax.tree.map(lambda leaf: leaf[order], in_precision(scene, jnp.float32))

    return jax.vmap(one)(regions)


def in_precision(tree: Any, dtype: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf, tree)
