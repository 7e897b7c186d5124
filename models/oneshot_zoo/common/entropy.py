"""n log n of counts, the inner loop of both CMIM and the salient-region detector."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Integer

_ROOT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))
_LOG2_OVER_X = (
    np.polynomial.Chebyshev.interpolate(lambda x: np.log1p(x) / np.log(2) / x, 8, [0.5**0.5 - 1, 2**0.5 - 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
)


def n_log2_n(counts: Integer[Array, "..."]) -> Float[Array, "..."]:
    """Accurate to float32, and 0 at 0.

    Twice as fast as with `jnp.log`, which handles infinities and denormals that counts never are.
    """
    value = jnp.asarray(counts, jnp.float32)
    bits = lax.bitcast_convert_type(value, jnp.int32) - _ROOT_HALF_BITS
    mantissa = lax.bitcast_convert_type((bits & 0x7FFFFF) + _ROOT_HALF_BITS, jnp.float32) - 1
    series = _LOG2_OVER_X[-1]
    for coefficient in reversed(_LOG2_OVER_X[:-1]):
        series = series * mantissa + coefficient
    return value * ((bits >> 23).astype(jnp.float32) + mantissa * series)


def first_largest(scores: Float[Array, " n"]) -> Integer[Array, ""]:
    """`argmax` of float32 scores whose largest is not negative.

    Such floats order as their bits do, and two integer reductions vectorise where `argmax` does not.
    """
    bits = lax.bitcast_convert_type(scores, jnp.int32)
    return jnp.where(bits == bits.max(), jnp.arange(len(bits), dtype=jnp.int32), len(bits)).min()
