"""One class's posterior in the form that comparisons read, whichever model and method gave it."""

import contextlib
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import arviz_base
lazy import xarray

from oneshot_jax.inference.chains import by_chain
from oneshot_jax.inference.method import DRAWS, Budget, Fit, Sites
from oneshot_jax.model import optional
from oneshot_jax.programs.simulation import CannotSimulate, prior_draws, replicate
from oneshot_jax.programs.structure import Role
from oneshot_jax.runtime import trees
from oneshot_jax.workflow.declared import Declared

CHAINS = 4
LOG_LIKELIHOOD = "log likelihood"
_WEIGHED_A_CHAIN = 250
_TRIES = 16  # For a replicate that is possible.
_PRIOR_DRAWS = 500


@dataclass(frozen=True, eq=False)
class Summary:
    declared: Declared
    examples: Any
    posterior: Any
    fit: Fit
    seconds: float

    @classmethod
    def of(cls, declared: Declared, examples: Any, budget: Budget) -> Summary:
        started, model, knowledge = time.perf_counter(), declared.scorer.model, declared.scorer.knowledge
        if isinstance(model, optional.Examined):
            posterior, fit = model.examined(knowledge, declared.for_scorer(examples), budget)
        else:
            posterior = model.learn(knowledge, examples, budget.seed)
            draws = trees.to_host(model.draw(knowledge, posterior, DRAWS, budget.seed))
            fit = Fit(f"the model's own learn ({model.kind})", draws=trees.take(draws, None))
        return cls(declared, examples, posterior, fit, time.perf_counter() - started)

    @property
    def method(self) -> str:
        return self.fit.method

    @cached_property
    def draws(self) -> Sites:
        """Chains x draws x each site's declared shape. Independent draws are dealt into chains too."""
        if self.fit.convergence:
            return self.fit.draws
        return {name: own.reshape(CHAINS, -1, *own.shape[2:]) for name, own in self.fit.draws.items()}

    @cached_property
    def comparable(self) -> Sites:
        """Free of labels, and with the log likelihood, which shows dependence that no marginal does."""
        found = by_chain(self.declared.label_free, self.draws)
        if self.declared.is_complete(self.draws):
            length = next(iter(self.draws.values())).shape[1]
            some = trees.take(
                self.draws, (slice(None), np.linspace(0, length - 1, min(length, _WEIGHED_A_CHAIN), dtype=int))
            )
            found[LOG_LIKELIHOOD] = by_chain(
                lambda own: self.declared.log_likelihoods(self.examples, own), some
            ).sum(-1)
        return found

    def scores(self, queries: Any) -> tuple[np.ndarray, np.ndarray]:
        """Raw log Bayes factors, and their Monte Carlo errors."""
        scorer, queries = self.declared.scorer, self.declared.for_scorer(queries)
        if isinstance(scorer.model, optional.Estimates):
            return scorer.model.estimate(scorer.knowledge, self.posterior, queries)
        scores = scorer.raw(self.posterior, queries)
        if self.fit.modes is None or not self.fit.is_sampled:
            return scores, np.zeros(len(scores))
        # The modes are a sampler's states, in the order of their chains.
        each = scorer.model.score_modes(scorer.knowledge, self.posterior, queries)  # type: ignore[attr-defined]
        runs = [np.logaddexp.reduce(run, (0, 2)) for run in np.array_split(each, min(CHAINS, each.shape[2]), 2)]
        return scores, np.where(np.isfinite(runs), runs, 0).std(0) / max(len(runs) - 1, 1) ** 0.5

    def _observed(self, codes: Any) -> Sites:
        if isinstance(codes, np.ndarray):
            return {self.declared.structure.having(Role.OBSERVED, Role.FACTOR)[-1].name: codes}
        return {name[1:].replace("/", "_"): own for name, own in trees.flatten(codes, "").items()}

    def _predictive(self, draws: Sites) -> Sites:
        count, total = trees.length(self.examples), trees.length(draws)
        arguments = self.declared.program, self.examples, self.declared.shared(draws), total
        codes, is_possible = replicate(*arguments, count, 0)
        if not is_possible.all():
            codes, is_possible = replicate(*arguments, count * _TRIES, 0)
            codes = trees.take(
                codes, (np.arange(total)[:, None], np.argsort(~is_possible, kind="stable")[:, :count])
            )
        return self._observed(codes)

    def to_arviz(self) -> Any:
        """An `xarray.DataTree`, with every group that the model can fill."""
        declared, observed = self.declared, self._observed(self.examples)
        groups = {"posterior": self.draws, "observed_data": observed, "sample_stats": dict(self.fit.sample_stats)}
        name = next(iter(observed)) if len(observed) == 1 else "examples"
        dims = {own: declared.axes(own, np.ndim(value) - 2) for own, value in self.draws.items()}
        rows = next(
            (own[0] for site in declared.structure.having(Role.OBSERVED) if (own := dict(site.plates)).get(0)),
            "examples",
        )
        dims |= {own: (rows, *declared.axes(own, value.ndim)[1:]) for own, value in observed.items()}
        if declared.is_complete(self.draws):
            groups["log_likelihood"] = {
                name: by_chain(lambda own: declared.log_likelihoods(self.examples, own), self.draws)
            }
            groups["log_prior"] = by_chain(lambda own: declared.log_priors(self.examples, own), self.draws)
            joint = groups["log_likelihood"][name].sum(-1) + sum(groups["log_prior"].values())
            groups["sample_stats"].setdefault("lp", joint)
        groups["prior"] = trees.take(prior_draws(declared.program, self.examples, _PRIOR_DRAWS, 0), None)
        with contextlib.suppress(CannotSimulate):
            groups |= {
                f"{own}_predictive": by_chain(self._predictive, groups[own]) for own in ("posterior", "prior")
            }
        special = {"log_likelihood": {name: [rows]}, "log_prior": {}, "sample_stats": {}}
        trees_of_groups = {
            group: arviz_base.dict_to_dataset(
                own,
                dims={key: list(value) for key, value in special.get(group, dims).items()},
                sample_dims=[] if group == "observed_data" else ["chain", "draw"],
            )
            for group, own in groups.items()
            if own
        }
        return xarray.DataTree.from_dict(trees_of_groups)
