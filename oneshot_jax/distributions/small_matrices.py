"""Linear algebra on batches of small positive definite matrices.

None of it calls LAPACK. On a CPU, jaxlib's batched LAPACK routines block the threads that they hand their
work to, and deadlock when as many run at once as there are cores.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_MOST_ELIMINATED = 32


def _by_halves(covariance: Float[Array, "... d d"]) -> Float[Array, "... d d"]:
    """Most of the work is then matrix products."""
    half = covariance.shape[-1] // 2
    first = whitener(covariance[..., :half, :half])
    shared = covariance[..., half:, :half] @ first.mT
    second = whitener(covariance[..., half:, half:] - shared @ shared.mT)
    return jnp.block([[first, jnp.zeros_like(shared.mT)], [-second @ shared @ first, second]])


@jax.jit
def whitener(covariance: Float[Array, "... d d"]) -> Float[Array, "... d d"]:
    """The inverse of the Cholesky factor: lower triangular, with W covariance W' = I. NaN if there is none."""
    size = covariance.shape[-1]
    if size <= 1:
        return jax.lax.rsqrt(covariance)
    if size > _MOST_ELIMINATED:
        return _by_halves(covariance)
    index = jnp.arange(size)[:, None]

    def eliminate(rows: Array, pivot: Array) -> tuple[Array, None]:
        row = jax.lax.dynamic_index_in_dim(rows, pivot, -2)
        row *= jax.lax.rsqrt(jax.lax.dynamic_index_in_dim(row, pivot, -1))
        return jnp.where(index > pivot, rows - row[..., :size].mT * row, jnp.where(index == pivot, row, rows)), None

    identity = jnp.broadcast_to(jnp.eye(size, dtype=covariance.dtype), covariance.shape)
    return jax.lax.scan(eliminate, jnp.concatenate([covariance, identity], -1), jnp.arange(size))[0][..., size:]


def inverse(matrix: Float[Array, "... d d"]) -> Float[Array, "... d d"]:
    root = whitener(matrix)
    return root.mT @ root


def log_diagonal(triangle: Float[Array, "... d d"]) -> Float[Array, "..."]:
    """The log determinant of a triangular matrix."""
    return jnp.log(jnp.diagonal(triangle, axis1=-2, axis2=-1)).sum(-1)


def log_determinant(covariance: Float[Array, "... d d"]) -> Float[Array, "..."]:
    return -2 * log_diagonal(whitener(covariance))


def outer(vector: Float[Array, "... d"]) -> Float[Array, "... d d"]:
    return vector[..., :, None] * vector[..., None, :]
