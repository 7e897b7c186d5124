"""A fitted model as `compare` and `check` see it, whether a fast path or its declaration does the work."""

import functools
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpyro.distributions import constraints

from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.inference import modes
from oneshot_jax.inference.density import label_free
from oneshot_jax.inference.method import Inference, Sites, named
from oneshot_jax.model import Model, optional
from oneshot_jax.programs.analysis import program_of
from oneshot_jax.programs.conjugate import ConjugateModel
from oneshot_jax.programs.density import Conditioned, Program
from oneshot_jax.programs.inferred import Encoded, Inferred
from oneshot_jax.programs.realisation import realised
from oneshot_jax.programs.structure import Role
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_even_batches
from oneshot_jax.runtime.kernels import brief, program_kernel

BATCH = 200


@program_kernel
@brief
def _conjugate_sites(program: Program, draws: Sites) -> Sites:
    return jax.vmap(functools.partial(program.model.conjugate_sites, program.knowledge))(draws)


@program_kernel
def _log_likelihoods(density: Conditioned, draws: Sites) -> Array:
    return jax.lax.map(density.log_likelihoods, draws, batch_size=8)


@program_kernel
@brief
def _log_priors(density: Conditioned, draws: Sites) -> Sites:
    return jax.vmap(density.log_priors)(draws)


@program_kernel
@brief
def _observed(density: Conditioned) -> list[Array]:
    trace = density.trace(jnp.zeros(density.shape), jax.random.key(0))
    messages = [trace[site.name] for site in density.structure.having(Role.OBSERVED)]
    is_sphere = jnp.array([own["fn"].support is constraints.sphere for own in messages]).any()
    return [jnp.sort(jnp.concatenate([jnp.zeros(0), *(jnp.ravel(own["value"]) for own in messages)])), is_sphere]


class Declared:
    """Its codes are those that `declare` takes, and its draws have one leading axis."""

    def __init__(self, scorer: Scorer, signals: Any):
        """`signals` are of any usable pictures."""
        self.scorer, self._signals = scorer, trees.take(signals, slice(1))
        is_inferred = isinstance(scorer.model, Inferred)
        self.model: Model = scorer.model.base if is_inferred else scorer.model  # type: ignore[attr-defined]
        self.knowledge = scorer.knowledge.base if is_inferred else scorer.knowledge
        self.program = program_of(self.model, self.knowledge, self.codes(self._signals))
        self.structure = self.program.structure

    def codes(self, signals: Any) -> Any:
        return self.model.encode(self.knowledge, self.scorer.own_signals(signals))

    def for_scorer(self, codes: Any) -> Any:
        model = self.scorer.model
        return model.encoded(self.scorer.knowledge, codes) if isinstance(model, Inferred) else codes

    def under(self, inference: Inference | None) -> Declared:
        """The same fit, learning by another method."""
        model, knowledge = realised(self.model.model_copy(update={"inference": inference})), self.knowledge
        if isinstance(model, Inferred):
            was_inferred = isinstance(self.scorer.model, Inferred)
            knowledge = (
                self.scorer.knowledge if was_inferred else model.around(knowledge, self.codes(self._signals))
            )
        return Declared(replace(self.scorer, model=model, knowledge=knowledge), self._signals)

    def inference(self) -> Inference | None:
        """`None` for a fast path that names no method."""
        model = self.scorer.model
        if isinstance(model, Inferred):
            return model.method(self.program)
        return model.method() if isinstance(model, ConjugateModel) else None

    def method(self) -> str:
        return getattr(self.inference(), "title", "its own learn")

    def reference(self) -> Declared:
        usual = getattr(self.model, "usual_judge", "nuts") if self.model.keeps_conjugacy() else "nuts"
        return self.under(self.model.judge or named(usual))

    def log_denominators(self, codes: Any) -> Float[np.ndarray, " pictures"]:
        """What its Bayes factors divide by, in its declaration's units: nothing, if that is already a ratio."""
        inferred = self.under(named("importance")).for_scorer(codes)
        return inferred.log_marginal[:, 0] if isinstance(inferred, Encoded) else np.zeros(trees.length(codes))

    def units(self, codes: Any) -> list[np.ndarray]:
        """What it observes, which a program may have transformed. Densities compare only if these are equal."""
        return _observed(self.program.given(codes[:2])) if isinstance(codes, np.ndarray) else jax.tree.leaves(codes)

    def shared(self, draws: Sites) -> Sites:
        """Without the latents that belong to single examples."""
        local = {site.name for site in self.structure.sites if site.is_local}
        return {name: value for name, value in draws.items() if name not in local}

    def is_complete(self, draws: Sites) -> bool:
        """Whether the draws decide the likelihood."""
        needed = [*self.structure.having(Role.CONTINUOUS), *self.structure.having(Role.DISCRETE, local=False)]
        return isinstance(self.scorer.model, ConjugateModel) or all(site.name in draws for site in needed)

    def label_free(self, draws: Sites) -> Sites:
        return label_free(self.program, draws)

    def log_likelihoods(self, examples: Any, draws: Sites) -> Float[np.ndarray, "draws examples"]:
        if isinstance(self.scorer.model, ConjugateModel):
            draws = in_even_batches(functools.partial(_conjugate_sites, self.program), draws, BATCH)
            return modes.given(self.scorer.model.problem(self.knowledge, examples), draws)[0]
        return in_even_batches(functools.partial(_log_likelihoods, self.program.given(examples)), draws, BATCH)

    def log_priors(self, examples: Any, draws: Sites) -> Sites:
        return in_even_batches(functools.partial(_log_priors, self.program.given(examples)), draws, BATCH)

    def axes(self, name: str, rank: int) -> tuple[str, ...]:
        """A site's axes, named by the model, or else by their plates."""
        given = self.model.axes() if isinstance(self.model, optional.NamesAxes) else {}
        if own := given.get(name.removesuffix("_spread")):
            return own
        site = next((site for site in self.structure.sites if site.name == name), None)
        names: dict[Any, str] = {site.block_axis: "dimension", **dict(site.plates)} if site else {}
        return tuple(names.get(axis, f"{name}_dim_{axis}") for axis in range(rank))

    def entry_name(self, name: str, shape: tuple[int, ...], place: int) -> str:
        places = zip(self.axes(name, len(shape)), np.unravel_index(place, shape), shape, strict=True)
        where = [
            f"{axis.removesuffix('_2')} {n}" if "_dim_" not in axis else str(n)
            for axis, n, size in places
            if size > 1
        ]
        return f"{name}[{', '.join(where)}]" if where else name
