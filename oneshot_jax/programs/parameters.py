"""Learning a program's `numpyro.param` sites: the values under which the known classes have the most evidence."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.optimize
from jax.flatten_util import ravel_pytree
from jaxtyping import Array
from numpyro import distributions, handlers

from oneshot_jax.inference.gaussian_fit import MOST_CORRELATED, Gaussian, fit_gaussian
from oneshot_jax.inference.method import Sites
from oneshot_jax.inference.quadrature import log_integral
from oneshot_jax.model import Known
from oneshot_jax.model.site_priors import shaped
from oneshot_jax.programs.analysis import check_finite
from oneshot_jax.programs.density import Program
from oneshot_jax.programs.structure import Role
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.devices import job_map
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.kernels import brief, program_kernel
from oneshot_jax.runtime.streams import Stream

_CLASSES = 8  # At a time.
_MOST_CLASSES, _MOST_EACH, _MOST_PICTURES = 512, 32, 4096
_MOST_STEPS, _MOST_RESTARTS = 100, 3


class _Trial(NamedTuple):
    loss: float
    free: np.ndarray
    gradient: np.ndarray
    gradient_error: np.ndarray
    """Its standard error over the classes."""


def _transforms(program: Program, examples: Any) -> tuple[Sites, dict[str, Any]]:
    """Each param's first value, and the map from unconstrained values to those that it may take."""
    trace = handlers.trace(handlers.seed(program.model.declare, 0)).get_trace(program.knowledge, examples)
    own = {site.name: trace[site.name] for site in program.structure.having(Role.PARAM)}
    constraints = {
        name: message["kwargs"].get("constraint", distributions.constraints.real) for name, message in own.items()
    }
    values = {name: jax.numpy.asarray(message["value"], float) for name, message in own.items()}
    return values, {name: distributions.biject_to(constraint) for name, constraint in constraints.items()}


def _at(program: Program, examples: Any, free: Array) -> Program:
    """`free` is measured from the first values."""
    first, transforms = _transforms(program, examples)
    origin, unravel = ravel_pytree({name: transforms[name].inv(value) for name, value in first.items()})
    params = {name: transforms[name](value) for name, value in unravel(origin + free).items()}
    return replace(program, knowledge=program.knowledge._replace(params=params))


@program_kernel
@brief
def _origin(program: Program, examples: Any) -> Array:
    first, transforms = _transforms(program, examples)
    return ravel_pytree({name: transforms[name].inv(value) for name, value in first.items()})[0]


@program_kernel
@brief
def _params(program: Program, examples: Any, free: Array) -> tuple[tuple[Array, Sites], Array]:
    """Also the log density of any priors that the config gives them, and its gradient."""

    def log_prior(free: Array) -> tuple[Array, Sites]:
        params, tables = _at(program, examples, free).knowledge.params, program.model.prior.sites
        given = [(name, value) for name, value in params.items() if name in tables]
        return sum((shaped(n, tables[n], v.shape, v.ndim).log_prob(v) for n, v in given), 0 * free.sum()), params

    return jax.value_and_grad(log_prior, has_aux=True)(free)


@program_kernel
def _evidences(program: Program, free: Array, classes: Any, starts: Gaussian) -> tuple[Array, Array, Gaussian]:
    """Each class's log evidence, its gradient, and the proposal that gave them."""

    def one(examples: Any, start: Gaussian) -> tuple[Array, Array, Gaussian]:
        fitted = fit_gaussian(_at(program, examples, free).given(examples).terms, start)

        def log_evidence(free: Array) -> Array:
            density = _at(program, examples, free).given(examples)
            return log_integral(fitted.whitened(density.terms), density.shape, 1)[0]

        return *jax.value_and_grad(log_evidence)(free), fitted

    return jax.lax.map(lambda own: one(*own), (classes, starts))


def sampled_classes(known: Known) -> list[np.ndarray]:
    """Rows, classes x pictures. There are at most two sizes of class, since each size compiles."""
    rng = Stream.EVIDENCE_SAMPLE.rng(known.seed)
    classes = [rng.permutation(known.rows[number]) for number in rng.permutation(len(known.rows))[:_MOST_CLASSES]]
    sizes = sorted(map(len, classes))
    usual = min(sizes[(len(sizes) - 1) // 2], _MOST_EACH, max(_MOST_PICTURES // len(classes), 2))
    groups = (
        [rows[:usual] for rows in classes if len(rows) >= usual],
        [rows[: sizes[0]] for rows in classes if len(rows) < usual],
    )
    return [np.stack(group) for group in groups if group]


def fit_params(program: Program, groups: list[Any]) -> Sites:
    """`groups` are codes, classes x examples. The program's knowledge has `params`, which is empty so far."""
    some, pictures = groups[0][0], sum(group.shape[0] * group.shape[1] for group in groups)
    check_finite(program.given(some))
    batches = [group[start : start + _CLASSES] for group in groups for start in range(0, len(group), _CLASSES)]

    def first_start(batch: Any) -> Gaussian:
        rows, blocks = program.given(batch[0]).shape
        zeros = np.zeros((_CLASSES, rows, blocks))
        is_full = 1 < rows <= MOST_CORRELATED
        return Gaussian(
            zeros, np.tile(np.eye(rows), (_CLASSES, blocks, 1, 1)) if is_full else zeros + 1, zeros.sum(1)
        )

    starts = [first_start(batch) for batch in batches]
    best = _Trial(np.inf, np.zeros(len(_origin(program, some))), np.zeros(0), np.zeros(0))

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best

        def of_batch(number: int) -> Any:
            found = _evidences(program, free, trees.padded(batches[number], _CLASSES), starts[number])
            return *trees.take(found[:2], slice(len(batches[number]))), found[2]

        found, ((value, _), gradient) = list(job_map(of_batch, range(len(batches)))), _params(program, some, free)
        values, gradients = (np.concatenate([own[part] for own in found], dtype=float) for part in (0, 1))
        value, gradient = -(value + values.sum()) / pictures, -(gradient + gradients.sum(0)) / pictures
        if not np.isfinite(value + gradient.sum()):
            if best.loss == np.inf:
                _explain(program, batches, found)
            return 2 * abs(best.loss) + 1, np.zeros_like(free)  # The line search then steps back.
        if value < best.loss:
            best = _Trial(value, free.copy(), gradient, np.linalg.norm(gradients, axis=0) / pictures)
            starts[:] = [fitted for *_, fitted in found]
        return value, gradient

    def descend(origin: np.ndarray, units: Any) -> None:
        def scaled(steps: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = loss(origin + units * steps)
            return value, units * gradient

        options = {"maxfun": _MOST_STEPS, "maxls": 8, "ftol": 1e-6}
        scipy.optimize.minimize(scaled, np.zeros_like(origin), jac=True, method="L-BFGS-B", options=options)

    descend(best.free, 1.0)
    # A param whose scale is far from 1 hardly moves. The classes' own gradients show that, and give its scale.
    for _ in range(_MOST_RESTARTS):
        if not (is_stuck := abs(best.gradient) > 2 * best.gradient_error).any():
            break
        before, units = best.loss, 1 / np.maximum(best.gradient_error * pictures**0.5, 1e-12)
        descend(best.free, np.where(is_stuck, units, 1.0))
        if (before - best.loss) * pictures < 1:
            break
    return _params(program, some, best.free)[0][1]


def _explain(program: Program, batches: list[Any], found: list[Any]) -> None:
    for batch, (values, *_) in zip(batches, found, strict=True):
        for examples in batch[~np.isfinite(values)][:1]:
            check_finite(program.given(examples))
    sites = ", ".join(site.name for site in program.structure.having(Role.PARAM))
    raise OneshotError(
        f"The evidence of the known classes, or its gradient, is not finite at the first values of {sites}."
    )
