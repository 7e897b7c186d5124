"""From a fitted model to its `Program`: finding which latents are independent, and what is wrong with a bad one."""

from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from oneshot_jax.model import Model
from oneshot_jax.programs.density import Conditioned, Program, entrywise
from oneshot_jax.programs.structure import Role, Structure, explained, find_structure
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError, suggestion
from oneshot_jax.runtime.kernels import TRACING, brief, program_kernel
from oneshot_jax.runtime.streams import Stream

_TRIED_POINTS = 16
_structures: dict[Any, Structure | None] = {}


@dataclass(frozen=True)
class _WithKnowledge:
    """A model whose `declare` uses NumPy on its knowledge, which therefore cannot be traced."""

    model: Model
    digest: str
    knowledge: Any = field(compare=False)

    def declare(self, _: None, examples: Any) -> Any:
        return self.model.declare(self.knowledge, examples)


def name_of(model: Any) -> str:
    model = model.model if isinstance(model, _WithKnowledge) else model
    return str(getattr(model, "program", model.kind))


@program_kernel
@brief
def _terms(density: Conditioned, points: Array) -> Array:
    return jax.vmap(density.terms)(points)


def _are_independent(density: Conditioned) -> bool:
    """Moving some blocks must change no other's term. NaN also passes through weights that are zero for now."""
    rng, numbers = Stream.PROBES.rng(0), np.arange(density.shape[1])
    bits = numbers >> np.arange(int(numbers[-1]).bit_length())[:, None] & 1 == 1
    moved, (point, other) = np.tile(np.r_[bits, ~bits], (2, 1)), rng.normal(size=(2, *density.shape))
    changes = np.repeat([3 * other, np.nan * other], len(moved) // 2, 0)
    before, *after = _terms(density, np.r_[point[None], np.where(moved[:, None], changes, point)])
    return bool(np.isfinite(before).all() and (moved | np.isclose(after, before, rtol=1e-7, atol=0)).all())


def _check_site_priors(model: Any, structure: Structure) -> None:
    roles = {site.name: site.role for site in structure.sites}
    latents = [name for name, role in roles.items() if role not in (Role.OBSERVED, Role.FACTOR)]
    for name in getattr(model.prior, "sites", ()):
        if name not in latents:
            fault = f"'{name}' is observed, so it has no prior" if name in roles else f"no site is named '{name}'"
            raise OneshotError(f"prior.sites.{name}: in '{name_of(model)}', {fault}. {suggestion(name, latents)}")


def _analysed(model: Any, knowledge: Any, examples: Any) -> Structure:
    name, two = name_of(model), trees.take(examples, np.zeros(2, int))
    structure = find_structure(name, model.declare, knowledge, examples)
    _check_site_priors(model.model if isinstance(model, _WithKnowledge) else model, structure)
    density = Program(knowledge, model, structure).given(two)
    if structure.having(Role.DISCRETE):
        sites = ", ".join(site.name for site in structure.having(Role.DISCRETE))
        with explained(name, sites, "To sum a discrete site out, every axis needs a plate or `to_event`."):
            jax.eval_shape(Conditioned.terms, density, np.zeros(density.shape))
    observed = structure.having(Role.OBSERVED)
    guess = observed and structure.divided((observed[0].shape.fixed or (1,))[-1])
    return guess if guess and _are_independent(replace(density.program, structure=guess).given(two)) else structure


def refuse_numpy(model: Any, error: Exception) -> NoReturn:
    with explained(name_of(model)):
        advice = TypeError("it must use jax.numpy, not NumPy or `if`, on its sites and examples")
        raise advice.with_traceback(error.__traceback__) from error


def _cached(model: Any, knowledge: Any, examples: Any) -> Structure | None:
    leaves, layout = jax.tree.flatten((knowledge, trees.take(examples, slice(1))))
    key = model, layout, tuple(np.shape(leaf) for leaf in leaves)
    with TRACING, jax.enable_x64(getattr(model, "needs_float64", False) or jax.enable_x64.value):
        if key not in _structures:
            try:
                _structures[key] = _analysed(model, knowledge, examples)
            except jax.errors.JAXTypeError as error:
                if knowledge is None:
                    refuse_numpy(model, error)
                _structures[key] = None
    return _structures[key]


def program_of(model: Model, knowledge: Any, examples: Any) -> Program:
    """`examples` are any codes. The structure is worked out once for a model and its shapes."""
    # Kernels are found by the model, and these settings change no declaration.
    bare: Any = model.model_copy(update={"inference": None, "judge": None, "max_seconds": 1.0})
    if (structure := _cached(bare, knowledge, examples)) is None:
        bare, knowledge = _WithKnowledge(bare, trees.digest(knowledge), knowledge), None
        structure = _cached(bare, None, examples)
    assert structure is not None
    return Program(knowledge, bare, structure)


@program_kernel
@brief
def _site_totals(density: Conditioned, points: Array) -> dict[str, Array]:
    def at(point: Array, number: Array) -> dict[str, Array]:
        trace = density.trace(point, jax.random.key(number))
        sites = (site for site in density.structure.sites if site.role is not Role.PARAM)
        return {site.name: entrywise(site, trace[site.name]).sum() for site in sites}

    return jax.vmap(at)(points, jnp.arange(len(points)))


def check_finite(density: Conditioned) -> None:
    """Name the first site whose density is undefined somewhere, or nowhere finite."""
    totals = _site_totals(density, Stream.PROBES.rng(0).normal(size=(_TRIED_POINTS, *density.shape)))
    for site in density.structure.sites:
        own = totals.get(site.name, np.zeros(1))
        if not (own < np.inf).all() or not np.isfinite(own).any():
            replaced = ", ".join(getattr(getattr(density.program.model, "prior", None), "sites", ()))
            raise OneshotError(
                f"The program '{name_of(density.program.model)}' has a density that is not finite at the site "
                f"'{site.name}'. Are its parameters valid, and its values within its support?"
                + f" The config changes the prior of: {replaced}."
                * bool(replaced)
            )
