"""Laplace's method."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from oneshot_jax.distributions.small_matrices import log_diagonal, whitener
from oneshot_jax.inference.density import Density, DensityInference
from oneshot_jax.inference.gaussian_fit import Gaussian, Point, Terms, fit_gaussian
from oneshot_jax.plugin import setting


def _mode(terms: Terms, start: Point, steps: int) -> Point:
    """Gradient ascent with a step size for each block. The terms are whitened, so steps near 1 are Newton's."""

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        point, rate, _, done = state
        value, pullback = jax.vjp(terms, point)
        (gradient,) = pullback(jnp.ones_like(value))
        slope = (gradient**2).sum(0)
        better = terms(point + rate * gradient) > value + rate * slope / 4
        return (
            point + better * rate * gradient,
            jnp.where(better, 1.2 * rate, rate / 2),
            (rate * slope).max(),
            done + 1,
        )

    first: Any = start, jnp.ones(start.shape[1]), jnp.array(jnp.inf), jnp.int32(0)
    return jax.lax.while_loop(lambda state: (state[2] > 1e-9) & (state[3] < steps), step, first)[0]


class Laplace(DensityInference):
    """A Gaussian at the mode of the unconstrained sites, with the curvature there."""

    title: ClassVar[str] = "Laplace's method"
    remedy: ClassVar[str] = "It needs a smooth, rounded mode: try 'svi', 'importance' or 'nuts'."

    steps: int = setting(300, "Steps towards the mode, at most.", ge=1)

    def approximate(self, density: Density, start: Gaussian, key: PRNGKeyArray) -> tuple[Gaussian, Any]:
        rough = fit_gaussian(density.terms, start)
        terms, rows = rough.whitened(density.terms), len(start.mean)
        mode = _mode(terms, jnp.zeros_like(start.mean), self.steps)
        # Blocks are independent, so one product gives a row of every block's Hessian.
        _, along = jax.linearize(jax.grad(lambda point: terms(point).sum()), mode)
        hessian = jax.vmap(along)(jnp.broadcast_to(jnp.eye(rows)[..., None], (rows, *mode.shape)))
        root = whitener(-hessian.transpose(2, 0, 1)).mT
        return rough.composed(Gaussian(mode, root[..., 0].T if rows == 1 else root, log_diagonal(root))), None
