"""Log Bayes factors by equation 2."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from oneshot_jax.runtime.executables import cached_on_disk
from oneshot_jax.runtime.kernels import kernel
from oneshot_zoo.chopping.predictors import Gaussians

_SPLITS_A_LOGARITHM = 8
# The exponential of this fits float32. A logit beyond it swamps any that is 17 less.
_LARGEST, _SWAMPED = 87.0, 70.0


@kernel
def of_one_class(
    gaussians: Gaussians,
    prior_logit: float,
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


def _summed_g(logits: list[Array], decays: list[Array] | None = None) -> Array:
    """g(v) = |v| / 2 + log(1 + exp(-|v|)), and `decays` are those exponentials. The logarithms are made one."""
    product = jnp.ones(())
    for decay in decays or [jnp.exp(-abs(logit)) for logit in logits]:
        product += product * decay
    return sum(map(jnp.abs, logits)) / 2 + jnp.log(product)


def _pairs(
    evidence: Float[Array, "splits classes 1"], logits: Float[Array, "splits queries"]
) -> Float[Array, "classes queries"]:
    def directly() -> Array:
        return _summed_g(list(evidence + logits[:, None]))

    def by_factors() -> Array:
        """exp(e + y) = exp(e) exp(y), which takes the exponentials out of the work for each pair."""
        sides = [jnp.exp(sign * x.clip(-_LARGEST, _LARGEST)) for sign in (1, -1) for x in (evidence, logits)]
        products = [(a * b, c * d) for a, b, c, d in zip(*jax.lax.optimization_barrier(sides), strict=True)]
        decays = [jnp.where(up < down, up, down) for up, down in products]
        return _summed_g([e + y for e, y in zip(evidence, logits, strict=True)], decays)

    may_cancel = jnp.minimum(abs(evidence).max((1, 2)), abs(logits).max(1)) > _SWAMPED
    return jax.lax.cond(may_cancel.any(), directly, by_factors)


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
    of_classes, of_queries = (_summed_g(list(x.swapaxes(0, 1))) for x in (evidence + prior_logit, logits))
    of_classes -= _SPLITS_A_LOGARITHM * _summed_g([prior_logit])

    def add(total: Array, group: tuple[Array, ...]) -> tuple[Array, None]:
        return total + (_pairs(*group[:2]) - group[2] - group[3]), None

    start = jnp.zeros((evidence.shape[2], len(responses)), logits.dtype)
    return jax.lax.scan(add, start, (evidence, logits, of_classes, of_queries))[0]
