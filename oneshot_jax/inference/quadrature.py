"""Integrals by importance sampling on quasi-random points, block by block."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
lazy import scipy
lazy from scipy import special
lazy from scipy.stats import qmc

from oneshot_jax.inference.gaussian_fit import Terms
from oneshot_jax.runtime import cache, source_code, trees
from oneshot_jax.runtime.files import cache_folder
from oneshot_jax.runtime.streams import Stream

_GROUPS = 4  # Their separate estimates give the error.
_MOST_SOBOL = 21_201
_SOURCE = source_code.as_imported(__name__)


class Rule(NamedTuple):
    """Student-t points, for a density that is near the standard normal. For that one, the rule is exact."""

    points: Float[np.ndarray, "count rows blocks"]
    log_weight: Float[np.ndarray, "count blocks"]
    log_share: Float[np.ndarray, "groups blocks"]
    """What each group of points contributes to the standard normal's integral."""

    @classmethod
    def of(cls, count: int, rows: int, blocks: int, rng: np.random.Generator) -> Rule:
        """`count` is a power of two."""
        size, freedom = (rows + 1) * blocks, 3 + rows
        sobol = qmc.Sobol(min(size, _MOST_SOBOL), rng=rng).random(count // 2)
        uniform = np.hstack([sobol, rng.random((count // 2, size - sobol.shape[1]))]).clip(1e-9, 1 - 1e-9)
        uniform = uniform.reshape(count // 2, rows + 1, blocks)
        if rows == 1:
            half = special.stdtrit(freedom, (1 + uniform[:, :1]) / 2)
        else:
            half = special.ndtri(uniform[:, 1:]) * np.sqrt(freedom / special.chdtri(freedom, uniform[:, :1]))
        points = np.stack([half, -half], 1).reshape(count, rows, blocks)
        squares = (points**2).sum(1)
        log_weight = (freedom + rows) / 2 * np.log1p(squares / freedom)
        normal = (log_weight - squares / 2 - rows / 2 * math.log(2 * math.pi)).reshape(_GROUPS, -1, blocks)
        shares = np.logaddexp.reduce(normal, 1)
        total = np.logaddexp.reduce(shares)
        return cls(points, log_weight - total, shares - total)

    def log_weights(self, terms: Terms) -> Float[Array, "count blocks"]:
        """Points where the density is undefined, as by overflow, weigh nothing."""
        each = jax.lax.map(terms, jnp.asarray(self.points), batch_size=min(len(self.points), 512))
        return jnp.where(jnp.isnan(each), -jnp.inf, each) + self.log_weight


@functools.cache
def rule(rows: int, blocks: int, effort: int) -> Rule:
    """A fixed one, so that a score depends on nothing but its picture. Small problems get more points."""
    count = effort * np.clip(min(2048 * rows // blocks, 8192 // rows), 32, 512)
    # Kept on disk, since importing scipy.stats would be a fifth of a prediction.
    key = trees.digest(repr((_SOURCE, scipy.__version__, np.__version__, rows, blocks, effort)))
    return cache.kept(
        cache_folder("compiled") / key,
        Rule,
        lambda: Rule.of(1 << int(count).bit_length() - 1, rows, blocks, Stream.IMPORTANCE_POINTS.rng(0)),
    )


def log_integral(terms: Terms, shape: tuple[int, ...], effort: int) -> tuple[Array, Array]:
    """With its standard error, of terms that have been whitened."""
    if not shape[0]:
        return terms(jnp.zeros(shape)).sum(), jnp.zeros(())
    own = Rule(*(leaf.astype(jnp.result_type(float)) for leaf in rule(*shape, effort)))
    groups = jax.nn.logsumexp(own.log_weights(terms).reshape(_GROUPS, -1, shape[1]), 1)
    total = jax.nn.logsumexp(groups, 0)
    variance = jnp.exp(groups - total - own.log_share).var(0, ddof=1) / _GROUPS
    return total.sum(), jnp.sqrt(variance.sum())
