"""The hierarchy as a NumPyro program. `posterior.py` is its fast path."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
lazy import numpyro
lazy from numpyro import distributions

from oneshot_jax.distributions.small_matrices import log_diagonal, whitener
from oneshot_zoo.hierarchy.posterior import OBJECT, PROPORTIONS, Prior, Sorting


def _below(name: str, parents: Array, variance: Array, observed: np.ndarray | None = None) -> Array:
    return numpyro.sample(name, distributions.Normal(parents, variance**0.5).to_event(2), obs=observed)


def hierarchy(
    prior: Prior,
    sortings: Sequence[Sorting],
    classes: Int[np.ndarray, " pictures"],
    axes: int,
    pictures: Float[np.ndarray, "pictures axes"] | None,
) -> None:
    """There is a kind and an object for each class. The sorting says which of them are used.

    Where a label names a kind, each picture shows an object of its own, which is integrated out.
    """
    count, meanings = classes.max() + 1, np.array([sorting.meaning for sorting in sortings])
    log_priors = jnp.array([sorting.log_prior for sorting in sortings])
    sorting = numpyro.sample("sorting", distributions.Categorical(logits=log_priors))
    shares = jnp.asarray(prior.proportions)[meanings][sorting]
    row = numpyro.sample("proportions", distributions.Categorical(shares))
    scale = numpyro.sample("scale", distributions.InverseGamma(prior.scale_shape, prior.scale_rate))
    variances = jnp.asarray(scale)[..., None] * jnp.asarray(PROPORTIONS)[row] / axes
    of_centre, of_kind, of_object, of_picture = jnp.moveaxis(variances, -1, 0)[..., None, None]
    kind_of = jnp.eye(count)[np.stack([sorting.kinds for sorting in sortings])][sorting]
    is_object = jnp.asarray(meanings == OBJECT)[sorting][..., None, None]
    noise = jnp.where(is_object, of_picture, of_object + of_picture)

    centre = _below("centre", jnp.zeros((1, axes)), of_centre)
    kinds = kind_of @ _below("kind", jnp.ones((count, 1)) * centre, of_kind)
    objects = _below("object", kinds, of_object)
    _below("picture", jnp.where(is_object, objects, kinds)[..., classes, :], noise, pictures)

    if pictures is not None:
        # An embedding's axes are far from independent, so they count for less as evidence of the variances.
        between = of_centre + of_kind * (kind_of @ kind_of.mT) + is_object * of_object * jnp.eye(count)
        covariance = between[..., classes[:, None], classes] + noise * jnp.eye(len(classes))
        root = whitener(covariance)
        evidence = distributions.Normal().log_prob(root @ pictures).sum((-2, -1)) + axes * log_diagonal(root)
        numpyro.factor("discount", (prior.dimensions / axes - 1) * evidence)
