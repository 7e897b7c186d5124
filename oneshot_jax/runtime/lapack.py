"""Keeping LAPACK calls, in code that is not ours, from deadlocking.

On a CPU, jaxlib hands a large batch of matrices to its pool of threads, and blocks one of them to wait. When as
many such calls run at once as there are cores, none ever ends. Small batches run where they are called.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
lazy from jax.extend import core

_PRIMITIVES = frozenset({"cholesky", "triangular_solve", "lu", "eigh", "svd", "geqrf", "householder_product"})
_SMALL_WORK = 10_000  # Multiplications in a batch: a twentieth of jaxlib's threshold, which counts more finely.


def _looped(equation: Any) -> Any:
    """The equation, as a loop over small batches if its own is large."""
    shapes = [variable.aval.shape for variable in equation.invars]
    batch, each = shapes[0][:-2], shapes[0][-1] * max(math.prod(shape[-2:]) for shape in shapes)
    if math.prod(batch) <= (size := max(_SMALL_WORK // max(each, 1), 1)):
        return equation

    def in_small_batches(*operands: Any) -> Any:
        flat = [operand.reshape(-1, *operand.shape[len(batch) :]) for operand in operands]
        found = jax.lax.map(lambda own: equation.primitive.bind(*own, **equation.params), flat, batch_size=size)
        return jax.tree.map(lambda own: own.reshape(*batch, *own.shape[1:]), found)

    operands = (jax.ShapeDtypeStruct(variable.aval.shape, variable.aval.dtype) for variable in equation.invars)
    (call,) = jax.make_jaxpr(jax.jit(in_small_batches))(*operands).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


def _rewritten(part: Any) -> Any:
    """A jaxpr, or any parameter that may hold some. It is the same object if nothing in it changes."""
    if isinstance(part, tuple | list):
        items = [_rewritten(item) for item in part]
        return (
            part
            if all(new is old for new, old in zip(items, part, strict=True))
            else getattr(part, "_make", type(part))(items)
        )
    if isinstance(part, core.JaxprEqn):
        if part.primitive.name in _PRIMITIVES:
            return _looped(part)
        values = list(part.params.values())
        return (
            part
            if (new := _rewritten(values)) is values
            else part.replace(params=dict(zip(part.params, new, strict=True)))
        )
    if isinstance(part, core.Jaxpr):
        return part if (equations := _rewritten(old := part.eqns)) is old else part.replace(eqns=equations)
    return part


def serial_lapack[R](function: Callable[..., R]) -> Callable[..., R]:
    """For use under `kernel`."""

    @functools.wraps(function)
    def call(*arrays: Any, **static: Any) -> R:
        if jax.default_backend() != "cpu":
            return function(*arrays, **static)
        jaxpr, result = jax.make_jaxpr(functools.partial(function, **static), return_shape=True)(*arrays)
        leaves = core.jaxpr_as_fun(_rewritten(jaxpr))(*jax.tree.leaves(arrays))
        return jax.tree.unflatten(jax.tree.structure(result), leaves)

    return call
