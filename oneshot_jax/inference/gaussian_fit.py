"""Fitting a Gaussian to a log density by natural gradients, with fixed probes in place of random draws.

A point is `rows x blocks`, and a log density gives a term for each block. Blocks are independent, so each has
its own covariance, step size and verdict on every step.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from oneshot_jax.distributions.small_matrices import log_diagonal, whitener

Point = Float[Array, "rows blocks"]
Terms = Callable[[Point], Float[Array, " blocks"]]

MOST_CORRELATED = 128
"""Blocks of more rows than this get a diagonal covariance."""
_ENOUGH_NATS = 0.01


class Gaussian(NamedTuple):
    mean: Any
    root: Any
    """Of the covariance: `blocks x rows x rows`, or scales shaped like the mean."""
    log_determinant: Any
    """Of the root, for each block."""

    @classmethod
    def diagonal(cls, mean: Point, scale: Any) -> Gaussian:
        scale = jnp.broadcast_to(scale, mean.shape).astype(mean.dtype)
        return cls(mean, scale, jnp.log(scale).sum(0))

    @property
    def is_diagonal(self) -> bool:
        return self.root.ndim == self.mean.ndim

    @property
    def scale(self) -> Point:
        """The marginal standard deviations."""
        return self.root if self.is_diagonal else jnp.linalg.norm(self.root, axis=-1).T

    def full(self) -> Gaussian:
        return self._replace(root=self.root.T[..., None] * jnp.eye(len(self.mean))) if self.is_diagonal else self

    def at(self, white: Point) -> Point:
        if self.is_diagonal:
            return self.mean + self.root * white
        if len(self.root) == 1:
            return self.mean + (self.root[0] @ white[:, 0])[:, None]
        return self.mean + (self.root.transpose(1, 2, 0) * white).sum(1)

    def whitened(self, terms: Terms) -> Terms:
        """The same distribution, in the coordinates in which this Gaussian is standard."""
        return lambda white: terms(self.at(white)) + self.log_determinant

    def composed(self, inner: "Gaussian") -> Gaussian:
        """From a Gaussian in those coordinates."""
        if inner.is_diagonal:
            root = self.root * (inner.root if self.is_diagonal else inner.root.T[:, None])
        else:
            root = self.full().root @ inner.root
        return Gaussian(self.at(inner.mean), root, self.log_determinant + inner.log_determinant)

    def marginal(self, rows: int) -> Terms:
        """The log density of the first rows."""
        mean, constant = self.mean[:rows], rows / 2 * math.log(2 * math.pi)
        if self.is_diagonal:
            whitening = Gaussian.diagonal(jnp.zeros_like(mean), 1 / self.root[:rows])
        else:
            root = whitener(self.root[:, :rows] @ self.root[:, :rows].mT)
            whitening = Gaussian(jnp.zeros_like(mean), root, log_diagonal(root))
        return lambda point: (
            whitening.log_determinant - (whitening.at(point[:rows] - mean) ** 2).sum(0) / 2 - constant
        )


def _probes(rows: int, most: int) -> np.ndarray:
    """Signs, and their opposites. Up to `most` rows are exactly uncorrelated over them (Sylvester's matrix)."""
    count = min(1 << (rows - 1).bit_length(), most)
    signs = (-1.0) ** np.bitwise_count(np.arange(count)[:, None] & np.arange(rows))
    # Rows that share a pattern must not all move together.
    signs *= np.random.default_rng(0).choice([-1, 1], rows)
    return np.concatenate([signs, -signs])[..., None]


def _probed(terms: Terms, points: Array) -> tuple[Array, Array]:
    """The mean of the terms over the points, and each one's gradient."""

    def one(point: Point) -> tuple[Array, Array]:
        values, pullback = jax.vjp(terms, point)
        return values, pullback(jnp.ones_like(values))[0]

    values, gradients = jax.vmap(one)(points)
    return values.mean(0), gradients


class _Ascent(NamedTuple):
    best: Gaussian
    bound: Array
    direction: Any
    slope: Array
    rate: Array
    steps: Array


def _by_block(better: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(better[:, None, None] if a.ndim == 3 else better, a, b), new, old)


def _ascend(start: Gaussian, measure: Callable[..., Any], move: Callable[..., Gaussian], most: int) -> Gaussian:
    """`measure` gives a Gaussian's bound, a direction and the bound's slope along it. A step that loses is cut."""

    def step(state: _Ascent) -> _Ascent:
        tried = move(state.best, state.direction, state.rate)
        bound, direction, slope = measure(tried)
        better = (bound > state.bound) & jnp.isfinite(bound + slope)
        expected = state.slope * state.rate
        cut = jnp.nan_to_num(expected / (2 * (expected + state.bound - bound))).clip(0.1, 0.5)
        # Until the bound has been finite once, the only way to go is to narrow.
        narrowed = state.best.composed(Gaussian.diagonal(jnp.zeros_like(start.mean), 0.3))
        best = _by_block(jnp.isfinite(state.bound), state.best, narrowed)
        found = _by_block(better, (tried, bound, direction, slope), (best, *state[1:4]))
        rate = jnp.where(
            jnp.isfinite(state.bound), jnp.where(better, jnp.minimum(3 * state.rate, 1), state.rate * cut), 1
        )
        return _Ascent(*found, rate, state.steps + 1)  # type: ignore[call-arg]

    def goes_on(state: _Ascent) -> Array:
        return (state.steps < most) & ((state.slope > _ENOUGH_NATS) & (state.rate * state.slope > 1e-4)).any()

    ones = jnp.ones_like(start.log_determinant)
    still = jnp.zeros_like(start.mean), jnp.zeros_like(start.root)
    return jax.lax.while_loop(goes_on, step, _Ascent(start, -jnp.inf * ones, still, ones, ones, jnp.int32(0))).best


def fit_diagonal(terms: Terms, start: Gaussian, most: int = 200) -> Gaussian:
    """From a diagonal start."""
    probes = _probes(len(start.mean), 4).astype(start.mean.dtype)

    def measure(now: Gaussian) -> tuple[Array, Any, Array]:
        mean, gradients = _probed(terms, now.mean + now.root * probes)
        gradient, curvature = gradients.mean(0) * now.root, -(gradients * probes).mean(0) * now.root
        # In a heavy tail the curvature has the wrong sign, but its size still gives the distance to the peak.
        shift = gradient / jnp.maximum(abs(curvature), 0.01)
        widening = jnp.where(curvature > 0, -jnp.log(curvature.clip(0.06, 1e4)) / 2, 0.4)
        slope = (gradient * shift + (1 - curvature) * widening).sum(0)
        return mean + now.log_determinant, (shift, widening), slope

    def move(now: Gaussian, direction: Any, rate: Array) -> Gaussian:
        shift, widening = (rate * part for part in direction)
        return Gaussian(now.at(shift), now.root * jnp.exp(widening), now.log_determinant + widening.sum(0))

    return _ascend(start, measure, move, most)


def _fit_full(terms: Terms, start: Gaussian, most: int = 20) -> Gaussian:
    """The probes' gradients give the whole curvature, so a Gaussian density is fitted in one step."""
    rows = len(start.mean)
    probes, identity = _probes(rows, 2 * rows).astype(start.mean.dtype), jnp.eye(rows, dtype=start.mean.dtype)

    def measure(now: Gaussian) -> tuple[Array, Any, Array]:
        mean, gradients = _probed(now.whitened(terms), jnp.broadcast_to(probes, (len(probes), *now.mean.shape)))
        curvature = -jnp.einsum("kib,kj->bij", gradients, probes[..., 0]) / len(probes)
        gradient, excess = gradients.mean(0), (curvature + curvature.mT) / 2 - identity
        # Far from the optimum the slope is no guide to the gain, but near it this is zero only there.
        return mean, (gradient, excess), (gradient**2).sum(0) + (excess**2).sum((1, 2)) / 2

    def move(now: Gaussian, direction: Any, rate: Array) -> Gaussian:
        gradient, change = rate * direction[0], rate[:, None, None] * direction[1]
        # With the square added it is positive definite whatever the curvature (Lin, Schmidt and Khan, 2020).
        plain, safe = whitener(jnp.stack([identity + change, identity + change + change @ change / 2]))
        root = _by_block(jnp.isfinite(plain).all((1, 2)), plain, safe).mT
        return now.composed(Gaussian(jnp.einsum("bij,bkj,kb->ib", root, root, gradient), root, log_diagonal(root)))

    return _ascend(start, measure, move, most)


def standard(like: Point) -> Gaussian:
    return Gaussian.diagonal(jnp.zeros_like(like), 1.0)


def fit_gaussian(terms: Terms, start: Gaussian, most_correlated: int = MOST_CORRELATED) -> Gaussian:
    if not len(start.mean):
        return start
    fitted = start.composed(fit_diagonal(start.whitened(terms), standard(start.mean)))
    return _fit_full(terms, fitted.full()) if 1 < len(start.mean) <= most_correlated else fitted
