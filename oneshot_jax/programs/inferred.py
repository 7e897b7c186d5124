"""`learn`, `score` and `draw` for any model that is declared."""

import functools
import itertools
import typing
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from oneshot_jax.inference.density import DensityInference, sites_at
from oneshot_jax.inference.exact import Exact
from oneshot_jax.inference.gaussian_fit import Gaussian
from oneshot_jax.inference.importance import Importance
from oneshot_jax.inference.method import Budget, Fit
from oneshot_jax.model import Known, Model, optional
from oneshot_jax.programs import predictive
from oneshot_jax.programs.analysis import check_finite, name_of, program_of
from oneshot_jax.programs.density import Conditioned, Program
from oneshot_jax.programs.predictive import Posterior
from oneshot_jax.programs.structure import Role
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_even_batches
from oneshot_jax.runtime.errors import OneshotError

_CLASSES, _QUERIES = 8, 64  # At a time.
_POINTS = 400  # Of a sampler's, that a class keeps.


class Knowledge[Base, Codes](NamedTuple):
    base: Base
    probe: Posterior[Codes]
    """After one known picture. Proposals start from it, and its evidence shows a program that has changed."""


class Encoded(NamedTuple):
    codes: Any
    log_marginal: Float[np.ndarray, "pictures 2"]
    """The log prior predictive density, and its standard error."""


def _start(density: Conditioned, points: np.ndarray | None) -> Gaussian:
    mean, scale = (
        (np.zeros(density.shape), np.ones(density.shape)) if points is None else (points.mean(0), points.std(0))
    )
    return Gaussian(mean, scale, np.log(scale).sum(0))


def _log_marginals(program: Program, probe: Posterior[Any], codes: Any) -> Float[np.ndarray, "pictures 2"]:
    none = trees.take(probe.examples, slice(0))
    return in_even_batches(
        functools.partial(predictive.log_integrals, program, none, None, probe.approximation), codes, _QUERIES
    )


class Inferred(Model):
    """A model's declaration, in the place of any fast path that it has."""

    base: Model

    @classmethod
    def of(cls, base: Model) -> Inferred:
        return cls.model_construct(kind=base.kind, base=base, prior=None, inference=None, judge=base.judge)

    def _codes_type(self) -> Any:
        return typing.get_type_hints(type(self.base).encode).get("return")

    @property
    def knowledge_type(self) -> Any:
        return Knowledge[self.base.knowledge_type, self._codes_type() or Any]  # type: ignore[misc, name-defined]

    @property
    def posterior_type(self) -> Any:
        return Posterior[self._codes_type() or Any]  # type: ignore[misc]

    def has_fast_path(self) -> bool:
        return True

    def settled(self, known: Known) -> Inferred:
        return Inferred.of(self.base.settled(known))

    def prior_same(self) -> float:
        return self.base.prior_same() if isinstance(self.base, optional.HasPriorOdds) else 0.5

    def program(self, knowledge: Knowledge[Any, Any]) -> Program:
        return program_of(self.base, knowledge.base, knowledge.probe.examples)

    def method(self, program: Program) -> DensityInference:
        asked, continuous = self.base.inference, program.structure.having(Role.CONTINUOUS)
        if isinstance(asked, DensityInference) and continuous:
            return asked
        if asked is None or (not continuous and isinstance(asked, Exact | DensityInference)):
            return Importance()
        why = "a conjugate prior and " * (not self.base.keeps_conjugacy()) + "conjugate sufficient statistics"
        raise OneshotError(
            f"{asked.title} needs {why}, which '{name_of(self.base)}' does not offer here. "
            "Leave inference.kind out, or set it to 'importance', 'laplace', 'svi' or 'nuts'."
        )

    def fit(self, known: Known) -> Knowledge[Any, Any]:
        base = trees.to_host(self.base.fit(replace(known, previous=None)))
        return self.around(base, self.base.encode(base, trees.take(known.signals, known.rows[0][:2])))

    def around(self, base: Any, codes: Any) -> Knowledge[Any, Any]:
        """From the base model's knowledge, and its codes of any pictures."""
        program = program_of(self.base, base, codes)
        self.method(program)
        check_finite(program.given(probe := trees.take(codes, slice(1))))
        (learned,) = self._learned(program, Importance(), [probe], [None], 0)
        return Knowledge(base, learned._replace(log_evidence=_log_marginals(program, learned, probe)[0]))

    def encode(self, knowledge: Knowledge[Any, Any], signals: Any) -> Encoded:
        return self.encoded(knowledge, self.base.encode(knowledge.base, signals))

    def encoded(self, knowledge: Knowledge[Any, Any], codes: Any) -> Encoded:
        """From the base model's codes."""
        program, probe = self.program(knowledge), knowledge.probe
        is_same = program.given(probe.examples).shape == probe.approximation.mean.shape
        if is_same:
            found = _log_marginals(program, probe, trees.concatenate([probe.examples, codes]))
            (now, error), (then, earlier_error) = found[0], probe.log_evidence
            is_same = abs(now - then) < 0.05 + 1e-4 * abs(then) + 4 * (error + earlier_error)
        if not is_same:
            raise OneshotError(
                f"The program '{name_of(self.base)}' has changed since this model was fitted. Fit it again."
            )
        return Encoded(codes, found[1:])

    def declare(self, knowledge: Knowledge[Any, Any], examples: Any, **keywords: Any) -> Any:
        return self.base.declare(
            knowledge.base, examples.codes if isinstance(examples, Encoded) else examples, **keywords
        )

    def _learned(
        self, program: Program, method: DensityInference, examples: Sequence[Any], points: Sequence[Any], seed: int
    ) -> list[Posterior[Any]]:
        """For classes with equal numbers of examples."""
        starts = [_start(program.given(own), drawn) for own, drawn in zip(examples, points, strict=True)]
        found = in_even_batches(
            lambda batch: predictive.learn(program, batch, np.int32(seed), method=method),
            (trees.stack(examples), trees.stack(starts)),
            _CLASSES,
        )
        posteriors = [trees.take(found, number) for number in range(len(examples))]
        for posterior in posteriors:
            if not all(np.isfinite(leaf).all() for leaf in (*posterior.proposal, posterior.log_evidence)):
                check_finite(program.given(posterior.examples))
                sites = ", ".join(site.name for site in program.structure.having(Role.CONTINUOUS))
                raise OneshotError(
                    f"{method.title} broke down on the sites {sites} of '{name_of(self.base)}'. {method.remedy}"
                )
        return [posterior._replace(points=drawn) for posterior, drawn in zip(posteriors, points, strict=True)]

    def _sampled(self, method: DensityInference, density: Conditioned, seed: int) -> np.ndarray | None:
        if (fit := method.sampled(density, Budget(seed, self.base.max_seconds))) is None:
            return None
        if not fit.converged:
            check_finite(density)
            raise OneshotError(
                f"{fit.method} did not converge on '{name_of(self.base)}': {fit.convergence}. {method.remedy}"
            )
        return trees.spaced(fit.points, _POINTS)

    def learn_many(
        self, knowledge: Knowledge[Any, Any], examples: Sequence[Encoded], seed: int
    ) -> list[Posterior[Any]]:
        program = self.program(knowledge)
        found: dict[int, Posterior[Any]] = {}
        method, counts = self.method(program), [len(own.log_marginal) for own in examples]
        for _, group in itertools.groupby(sorted(range(len(counts)), key=counts.__getitem__), counts.__getitem__):
            codes = {number: examples[number].codes for number in group}
            points = [self._sampled(method, program.given(own), seed) for own in codes.values()]
            found.update(
                zip(codes, self._learned(program, method, list(codes.values()), points, seed), strict=True)
            )
        return [found[number] for number in range(len(counts))]

    def learn(self, knowledge: Knowledge[Any, Any], examples: Encoded, seed: int) -> Posterior[Any]:
        return self.learn_many(knowledge, [examples], seed)[0]

    def estimate(
        self, knowledge: Knowledge[Any, Any], posterior: Posterior[Any], queries: Encoded
    ) -> tuple[np.ndarray, np.ndarray]:
        program = self.program(knowledge)
        is_exact = predictive.integrates_exactly(program, self.method(program))
        given = (posterior.examples, None) if is_exact else (None, posterior.approximation)
        together = functools.partial(predictive.log_integrals, program, *given, posterior.proposal)
        (joint, joint_error), (alone, alone_error) = (
            in_even_batches(together, queries.codes, _QUERIES).T,
            queries.log_marginal.T,
        )
        is_possible = (joint > -np.inf) & (alone > -np.inf)
        scores = np.where(is_possible, joint.astype(float) - np.where(is_possible, alone, 0), -np.inf)
        errors = np.sqrt(joint_error**2 + alone_error**2 + posterior.log_evidence[1] ** 2)
        return scores - posterior.log_evidence[0], np.where(is_possible, errors, 0.0)

    def score(self, knowledge: Knowledge[Any, Any], posterior: Posterior[Any], queries: Encoded) -> np.ndarray:
        return self.estimate(knowledge, posterior, queries)[0]

    def draw(
        self, knowledge: Knowledge[Any, Any], posterior: Posterior[Any], count: int, seed: int
    ) -> dict[str, Any]:
        density = self.program(knowledge).given(posterior.examples)
        if posterior.points is not None:
            return sites_at(density, trees.spaced(posterior.points, count), seed)
        return sites_at(
            density, self.method(density.program).points(density, posterior.approximation, count, seed), seed
        )

    def examined(self, knowledge: Knowledge[Any, Any], examples: Encoded, budget: Budget) -> tuple[Any, Fit]:
        program = self.program(knowledge)
        method = self.method(program)
        fit = method.infer(program.given(examples.codes), budget)
        return self._learned(program, method, [examples.codes], [fit.points], budget.seed)[0], fit
