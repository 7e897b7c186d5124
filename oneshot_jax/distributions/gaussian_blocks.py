"""The conjugate family of a mixture whose components are made of Gaussian blocks.

A member is a `NamedTuple` or a dict: a Dirichlet named `mixing`, and Normal-Wisharts under any other names.
With several components, each block's first axis runs over them. Its sufficient statistics are a dict with the
same names, and its sites are `mixing`, `NAME_mean` and `NAME_precision`.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import xlogy
from jaxtyping import Array

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import CERTAIN, NormalWishart
from oneshot_jax.distributions.small_matrices import inverse


def members(family: Any) -> dict[str, Any]:
    return family if isinstance(family, dict) else family._asdict()


def gaussians(family: Any) -> dict[str, NormalWishart]:
    """The blocks that have any dimensions."""
    return {name: block for name, block in members(family).items() if name != "mixing" and block.size}


def components(family: Any) -> int:
    return members(family)["mixing"].concentration.shape[-1]


def replaced[T](family: T, changes: dict[str, Any]) -> T:
    return type(family)(**members(family) | changes)


def update[T](family: T, statistics: dict[str, Any]) -> T:
    """The M-step."""
    return replaced(family, {name: own.update(statistics[name]) for name, own in members(family).items()})


def kl(family: Any, other: Any) -> Any:
    return sum(own.kl(members(other)[name]).sum() for name, own in members(family).items())


def log_evidence(family: Any, statistics: dict[str, Any]) -> Any:
    return sum(own.log_evidence(statistics[name]).sum() for name, own in members(family).items())


def sample(family: Any, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Leading axes batch."""
    sites = {"mixing": members(family)["mixing"].sample(rng)} if components(family) > 1 else {}
    for name, block in gaussians(family).items():
        sites[f"{name}_mean"], sites[f"{name}_precision"] = block.sample(rng)
    return dict(sorted(sites.items()))


def log_prob(family: Any, sites: dict[str, Array]) -> Array:
    mixing = members(family)["mixing"]
    total = xlogy(mixing.concentration - 1, sites.get("mixing", 1.0)).sum() - mixing.log_normaliser()
    for name, block in gaussians(family).items():
        total += block.log_prob(sites[f"{name}_mean"], sites[f"{name}_precision"]).sum()
    return total


def certain[T](family: T, sites: dict[str, Array]) -> T:
    """The member with all its mass at one point, so that draws and estimates score as posteriors do."""
    blocks = {
        name: NormalWishart.around(sites[f"{name}_mean"], inverse(sites[f"{name}_precision"]), CERTAIN, CERTAIN)
        for name in gaussians(family)
    }
    return replaced(family, {**blocks, "mixing": Dirichlet(CERTAIN * sites.get("mixing", jnp.ones(1)))})


def label_free(sites: dict[str, Array]) -> dict[str, Array]:
    """One draw, in a form that renumbering the components does not change: their weighted means and spreads."""
    if "mixing" not in sites:
        return sites
    weights, found = sites["mixing"][None], {"mixing": jnp.sort(sites["mixing"])}
    for name in sorted(sites.keys() - {"mixing"}):
        found[name] = jnp.tensordot(weights, sites[name], 1)
        if name.endswith("_mean"):
            found[f"{name}_spread"] = jnp.sqrt(jnp.tensordot(weights, (sites[name] - found[name]) ** 2, 1))
    return found
