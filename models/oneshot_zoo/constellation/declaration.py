"""The constellation as a NumPyro program (equations 9 and 10).

NUTS and SVI run this. It shares no likelihood code with VBEM, Gibbs or scoring, so each checks the other.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions
from numpyro.ops.indexing import Vindex

from oneshot_jax.distributions import gaussian_blocks
from oneshot_jax.distributions.small_matrices import inverse, whitener
from oneshot_jax.inference.method import Sites
from oneshot_zoo.constellation.hypotheses import combinations
from oneshot_zoo.constellation.parameters import Hyperparameters
from oneshot_zoo.constellation.scenes import Background, Scene
from oneshot_zoo.priors.blocks import GaussianPrior


def parameters(prior: GaussianPrior, hyperparameters: Hyperparameters) -> Sites:
    """theta. One component has no mixing weights, and one part no shape."""
    hyperparameters, theta = jax.tree.map(jnp.asarray, hyperparameters), {}
    if hyperparameters.components > 1:
        theta["mixing"] = numpyro.sample("mixing", distributions.Dirichlet(hyperparameters.mixing.concentration))
    for name, block in gaussian_blocks.gaussians(hyperparameters).items():
        theta[f"{name}_mean"], theta[f"{name}_precision"] = prior.declare(name, block)
    return theta


def _root(covariance: Any) -> Any:
    return covariance @ whitener(covariance).mT


def _component(theta: Sites) -> Any:
    return numpyro.sample("component", distributions.Categorical(theta["mixing"])) if "mixing" in theta else 0


def _appearance(theta: Sites, component: Any) -> distributions.Distribution:
    root = _root(inverse(theta["appearance_precision"]))
    return distributions.MultivariateNormal(theta["appearance_mean"][component], scale_tril=root[component])


def _shape(theta: Sites, component: Any, shown: np.ndarray, hidden: Any) -> distributions.Distribution:
    """The marginal of the parts that are shown. A hidden coordinate is observed as 0, where its density is 1."""
    seen = np.repeat(shown[:, 1:], 2, 1)
    covariance = inverse(theta["shape_precision"])[:, None] * seen[:, :, None] * seen[:, None, :]
    root = _root(covariance + (1 - seen)[:, :, None] * np.eye(seen.shape[1]) / (2 * np.pi))
    return distributions.MultivariateNormal(
        Vindex(theta["shape_mean"][:, None] * seen)[component, hidden, :],
        scale_tril=Vindex(root)[component, hidden, :, :],
    )


def _hypotheses(regions: int, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each way of hiding a part, a table of each part's region, and which of its rows are not padding."""
    tables = [combinations(regions, int(own.sum()))[:, np.cumsum(own) - 1] for own in shown]
    most = max(map(len, tables))
    padded = [np.resize(table, (most, shown.shape[1])) for table in tables]
    return np.stack(padded), np.arange(most) < np.array([len(table) for table in tables])[:, None]


def observe(theta: Sites, views: Sequence[Scene], occlusion: float = 0.0) -> None:
    """Pictures' density over that as background. Any of the views, such as a mirror image, may hold the thing.

    With probability `occlusion`, one of the parts right of the leftmost is hidden.
    """
    scenes, parts = jax.tree.map(lambda *own: jnp.stack(own), *views), theta["appearance_mean"].shape[1]
    shown = 1 - np.diag(np.arange(parts) > 0)[: parts if occlusion else 1]
    tables, is_listed = map(jnp.asarray, _hypotheses(scenes.radius.shape[2], shown))
    picture = jnp.arange(scenes.radius.shape[1])
    with numpyro.plate("pictures", len(picture)):
        view = numpyro.sample("mirrored", distributions.Bernoulli(0.5)) if len(views) > 1 else 0
        hidden: Any = 0
        if len(shown) > 1:
            chances = np.r_[1 - occlusion, np.full(parts - 1, occlusion / (parts - 1))]
            hidden = numpyro.sample("hidden", distributions.Categorical(jnp.asarray(chances)))
        component = _component(theta)
        valid = scenes.present[0][:, tables].all(-1) & is_listed
        hypothesis = numpyro.sample(
            "hypothesis", distributions.Categorical(logits=Vindex(jnp.where(valid, 0.0, -1e30))[picture, hidden, :])
        )
        regions, seen = Vindex(tables)[hidden, hypothesis, :], jnp.asarray(shown, bool)[hidden]
        own = jax.tree.map(lambda leaf: leaf[jnp.asarray(view)[..., None], picture[:, None], regions], scenes)
        scale = own.radius[..., 0]
        if parts > 1:
            offsets = (
                (own.position[..., 1:, :] - own.position[..., :1, :]) / scale[..., None, None] * seen[..., 1:, None]
            )
            numpyro.sample("shape", _shape(theta, component, shown, hidden), obs=offsets.reshape(*scale.shape, -1))
        numpyro.sample("appearance", _appearance(theta, component).mask(seen).to_event(1), obs=own.appearance)
        # As background, a position is uniform over an area of 1, which is 1 / scale squared in the shape's units.
        as_background = (own.log_background * seen).sum(-1) + 2 * (seen.sum(-1) - 1) * jnp.log(scale)
        numpyro.factor("background", jnp.where(own.present.all(-1), -as_background, -jnp.inf))


def _clutter(background: Background, count: int) -> Any:
    density = jax.tree.map(jnp.asarray, background.density)
    student = density.components.predictive()
    with numpyro.plate("regions", count):
        own = numpyro.sample("clutter_component", distributions.Categorical(density.mixing.predictive()))
        root = _root(inverse(student.whitener.mT @ student.whitener))
        return numpyro.sample(
            "clutter", distributions.MultivariateStudentT(student.freedom[own], student.centre[own], root[own])
        )


def draw_scene(theta: Sites, background: Background, radii: Any) -> Scene:
    """One picture of area 1, with a region for each radius: the parts, and clutter.

    The likelihood knows only parts that lie in order inside the picture, so a factor rules any others out.
    """
    parts, regions = theta["appearance_mean"].shape[1], len(radii)
    with numpyro.plate("pictures", 1):
        component, shape = _component(theta), jnp.zeros(0)
        if parts > 1:
            shape = numpyro.sample("shape", _shape(theta, component, np.ones((1, parts)), 0))
        looks = numpyro.sample("appearance", _appearance(theta, component).to_event(1))[0]
    position = numpyro.sample("position", distributions.Uniform().expand([regions, 2]).to_event())
    radius = jnp.asarray(radii)[
        numpyro.sample("radius", distributions.DiscreteUniform(0, regions - 1).expand([regions]))
    ]
    position = position.at[1:parts].set(position[0] + radius[0] * shape.reshape(-1, 2))
    is_possible = (jnp.diff(position[:parts, 0]) > 0).all() & (abs(position - 0.5) < 0.5).all()
    numpyro.factor("in_order_and_inside", jnp.where(is_possible, 0.0, -jnp.inf))
    appearance = _clutter(background, regions).at[:parts].set(looks)
    scene = Scene(
        position, radius, appearance, background.density.log_predictive(appearance), jnp.ones(regions, bool)
    )
    return jax.tree.map(lambda leaf: leaf[None, jnp.argsort(position[:, 0])], scene)
