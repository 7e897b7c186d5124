"""Drawing examples from a declaration, in the form that `learn` takes."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, PRNGKeyArray
from numpyro import handlers
from numpyro.primitives import Messenger

from oneshot_jax.inference.method import Sites
from oneshot_jax.model import optional
from oneshot_jax.programs.analysis import name_of
from oneshot_jax.programs.density import Program
from oneshot_jax.programs.structure import Role
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_even_batches
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.kernels import brief, program_kernel
from oneshot_jax.runtime.streams import Stream

_BATCH = 50
_TRIES_AT_ONCE, _MOST_TRIES = 2000, 600_000


class CannotSimulate(OneshotError):
    """The declaration's draws cannot be turned into examples."""


class Unobserved(Messenger):
    """`handlers.uncondition`, for a site whose distribution is only broadcast to what it observes."""

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample" and message["is_observed"] and not message["infer"].get("is_auxiliary"):
            own, value = message["fn"], message["value"]
            message.update(fn=own.expand(value.shape[: value.ndim - own.event_dim]), value=None, is_observed=False)
            message["kwargs"]["rng_key"] = numpyro.prng_key()


def _one(program: Program, like: Any, shared: Sites, key: PRNGKeyArray) -> tuple[Sites, Any, Array]:
    """The shared sites, one example's codes, and whether no factor rules them out."""
    model, structure = program.model, program.structure
    with handlers.trace() as trace, handlers.seed(rng_seed=key), handlers.substitute(data=shared):
        if isinstance(model, optional.DrawsExamples):
            codes = model.draw_example(program.knowledge, like)
        else:
            model.declare(program.knowledge, None)
    if not isinstance(model, optional.DrawsExamples):
        drawn = [
            jnp.ravel(trace[site.name]["value"]) for site in structure.having(Role.OBSERVED) if site.name in trace
        ]
        if not isinstance(like, jax.Array) or sum(map(len, drawn)) != like[0].size:
            raise CannotSimulate(f"'{name_of(model)}' does not observe its examples whole, so cannot draw any.")
        codes = jnp.concatenate(drawn).reshape(1, *like.shape[1:])
    codes = jax.tree.map(lambda own, other: own.astype(other.dtype), codes, like)
    factors = [
        own["fn"].log_prob(own["value"]) for own in trace.values() if own.get("infer", {}).get("is_auxiliary")
    ]
    names = [site.name for site in structure.having(Role.CONTINUOUS, Role.DISCRETE, local=False)]
    is_possible = jnp.array([(factor > -jnp.inf).all() for factor in factors], bool).all()
    return {name: trace[name]["value"] for name in names}, trees.take(codes, 0), is_possible


def _class(program: Program, like: Any, shared: Sites, seed: Array, count: int) -> tuple[Sites, Any, Array]:
    keys = jax.random.split(jax.random.key(seed), count + 1)
    shared = shared or _one(program, like, {}, keys[0])[0]
    return shared, *jax.vmap(lambda key: _one(program, like, shared, key)[1:])(keys[1:])


@program_kernel
@brief
def _classes(program: Program, like: Any, rows: tuple[Sites, Array], *, count: int) -> tuple[Sites, Any, Array]:
    return jax.vmap(lambda shared, seed: _class(program, like, shared, seed, count))(*rows)


@program_kernel
@brief
def _are_possible(program: Program, like: Any, seeds: Array, *, count: int) -> Array:
    return jax.vmap(lambda seed: _class(program, like, {}, seed, count)[2].all())(seeds)


@program_kernel
@brief
def _shared(program: Program, like: Any, seeds: Array) -> Sites:
    names = [site.name for site in program.structure.having(Role.CONTINUOUS, Role.DISCRETE, local=False)]
    trace = functools.partial(program.given(like).trace, None)
    return jax.vmap(
        lambda seed: {name: own["value"] for name, own in trace(jax.random.key(seed)).items() if name in names}
    )(seeds)


def prior_draws(program: Program, like: Any, count: int, seed: int) -> Sites:
    """Of the sites that examples share."""
    return _shared(program, trees.take(like, slice(1)), Stream.SIMULATIONS.rng(seed, 5).integers(2**31, size=count))


def replicate(
    program: Program, like: Any, shared: Sites, draws: int, count: int, seed: int
) -> tuple[Any, np.ndarray]:
    """For each draw of the shared sites, or else of the prior: `count` examples, and which are possible."""
    seeds = Stream.SIMULATIONS.rng(seed).integers(2**31, size=draws)
    return in_even_batches(functools.partial(_classes, program, like, count=count), (shared, seeds), _BATCH)[1:]


def simulate(program: Program, like: Any, classes: int, count: int, seed: int) -> tuple[Sites, Any]:
    """Classes from the prior, with `count` examples each. Those that a factor rules out are drawn again, whole."""
    rng = Stream.SIMULATIONS.rng(seed, 1)
    run = functools.partial(in_even_batches, functools.partial(_classes, program, like, count=count), size=_BATCH)
    shared, examples, is_possible = run(({}, rng.integers(2**31, size=classes)))
    if not is_possible.all():
        seeds: list[int] = []
        for _ in range(_MOST_TRIES // _TRIES_AT_ONCE):
            tried = rng.integers(2**31, size=_TRIES_AT_ONCE)
            seeds += tried[_are_possible(program, like, tried, count=count)].tolist()
            if len(seeds) >= classes:
                break
        if len(seeds) < min(classes, 20):
            raise CannotSimulate(f"Nearly all that the prior of '{name_of(program.model)}' draws is impossible.")
        shared, examples, _ = run(({}, np.array(seeds[:classes])))
    return shared, examples
