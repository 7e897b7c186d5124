"""Log Bayes factors by equation 2."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from oneshot_jax.runtime.executables import cached_on_disk
from oneshot_jax.runtime.kernels import kernel
from oneshot_zoo.chopping.predictors import Gaussians

_SPLITS_A_LOGARITHM = 8
# Of a query's absolute logits in a group: within these, no term of its product leaves float32.
_LARGEST, _LARGEST_SUM = 70.0, 170.0


@cached_on_disk
@kernel
def of_one_class(
    gaussians: Gaussians,
    prior_logit: Float[Array, ""],
    evidence: Float[Array, " splits"],
    queries: Float[Array, "queries splits"],
) -> Float[Array, " queries"]:
    """In logits because the alphas saturate, and for any prior on the labels."""
    logits = gaussians.logits(queries)
    both, first, second = (x + prior_logit for x in (evidence + logits, evidence, logits))
    # The softplus of `both` less those of `first` and `second`, with their three logarithms made one.
    linear = jnp.maximum(both, 0) - (jnp.maximum(first, 0) + jnp.maximum(second, 0))
    rest = (1 + jnp.exp(-abs(both))) / ((1 + jnp.exp(-abs(first))) * (1 + jnp.exp(-abs(second))))
    return (linear + jnp.log(rest) + jax.nn.softplus(prior_logit)).sum(-1)


def _summed_g(logits: Float[Array, "splits ..."]) -> Array:
    """g(v) = |v| / 2 + log(1 + exp(-|v|)). The logarithms are made one."""
    return sum(map(jnp.abs, logits)) / 2 + jnp.log(math.prod(1 + jnp.exp(-abs(logit)) for logit in logits))


def _pairs(
    evidence: Float[Array, "splits classes 1"], logits: Float[Array, "splits queries"]
) -> Float[Array, "classes queries"]:
    """The sum of g(e + y) - g(e)."""

    def directly() -> Array:
        return _summed_g(evidence + logits[:, None]) - _summed_g(evidence)

    def by_factors() -> Array:
        """That is log(sigmoid(e) exp(y) + sigmoid(-e)) - y / 2, which leaves two operations for each pair."""
        sides = jax.nn.sigmoid(evidence), jnp.exp(logits), jax.nn.sigmoid(-evidence)
        product, sides = jax.lax.optimization_barrier((jnp.exp(-logits.sum(0) / 2), sides))
        for one, odds, zero in zip(*sides, strict=True):
            product *= one * odds + zero
        return jnp.log(product)

    fits = (abs(logits).max() < _LARGEST) & (abs(logits).sum(0).max() < _LARGEST_SUM)
    return jax.lax.cond(fits, by_factors, directly)


@cached_on_disk
@kernel
def of_many_classes(
    gaussians: Gaussians,
    prior_logit: Float[Array, ""],
    responses: Float[Array, "queries splits"],
    evidence: Float[Array, "classes splits"],
) -> Float[Array, "classes queries"]:
    """The same sum, arranged so that little is left to do for each pair of a class and a query.

    With g(v) = log(2 cosh(v / 2)), a split adds g(e + y) - g(e + p) - g(y) + g(p), where p is the prior logit of
    its label, e the examples' evidence, and y the query's posterior logit.
    """

    def grouped(x: Array) -> Array:
        """Padded with splits that say nothing."""
        return jnp.pad(x.T, ((0, -x.shape[1] % _SPLITS_A_LOGARITHM), (0, 0))).reshape(
            -1, _SPLITS_A_LOGARITHM, len(x)
        )

    evidence, logits = grouped(evidence)[..., None], grouped(gaussians.logits(responses)) + prior_logit
    prior, of_queries = evidence + prior_logit, _summed_g(logits.swapaxes(0, 1))
    of_classes = _summed_g(prior.swapaxes(0, 1)) - _summed_g(evidence.swapaxes(0, 1))
    of_classes -= _SPLITS_A_LOGARITHM * _summed_g(prior_logit[None])

    def add(total: Array, group: tuple[Array, ...]) -> tuple[Array, None]:
        return total + (_pairs(*group[:2]) - group[2] - group[3]), None

    start = jnp.zeros((evidence.shape[2], len(responses)), logits.dtype)
    return jax.lax.scan(add, start, (evidence, logits, of_classes, of_queries))[0]
