"""NumPyro's NUTS on any density, with the evidence by bridge sampling."""

import functools
import time
from dataclasses import replace
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray
lazy from numpyro.infer import NUTS

from oneshot_jax.inference.density import Density, DensityInference, label_free, log_ratios, normal_points, sites_at
from oneshot_jax.inference.gaussian_fit import Gaussian, fit_gaussian
from oneshot_jax.inference.method import Budget, Fit, LogEvidence, Sites
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_shares
from oneshot_jax.runtime.errors import note
from oneshot_jax.runtime.kernels import brief, program_kernel
lazy from oneshot_jax.inference import chains

_PILOT_STRIDES = 2
_BRIDGED = 1600


@program_kernel
@brief
def _prior_points(density: Density, keys: Array) -> Array:
    return jax.vmap(density.prior_point)(keys)


@program_kernel
def _fitted(density: Density, points: Array) -> Gaussian:
    return fit_gaussian(density.terms, Gaussian.diagonal(points.mean(0), points.std(0) + 1e-9), most_correlated=512)


def _record(state: Any) -> tuple[Array, Sites]:
    statistics = {
        "lp": -state.potential_energy,
        "diverging": state.diverging,
        "energy": state.energy,
        "n_steps": state.num_steps,
        "acceptance_rate": state.accept_prob,
        "step_size": state.adapt_state.step_size,
    }
    return state.z, statistics


@functools.cache
def _sampler() -> Any:
    def nuts(density: Density) -> Any:
        return NUTS(
            potential_fn=lambda point: -density.terms(point).sum(), max_tree_depth=8, target_accept_prob=0.85
        )

    return chains.Sampler(nuts, _record, warm_up=300, least_draws=400)


def bridge(own: np.ndarray, others: np.ndarray, effective: float) -> LogEvidence:
    """Meng and Wong's estimate, from each block's log ratios at the posterior's draws and at a proposal's."""
    others, estimate = np.nan_to_num(others, nan=-np.inf, neginf=-np.inf), np.median(own, 0)
    for _ in range(200):
        up, down = np.exp(-np.logaddexp(0, estimate - others)), np.exp(-np.logaddexp(0, own - estimate))
        estimate = estimate + np.log((up.mean(0) + 1e-300) / down.mean(0))
    variance = up.var(0) / (up.mean(0) ** 2 + 1e-300) / len(up) + down.var(0) / down.mean(0) ** 2 / effective
    return LogEvidence(float(estimate.sum()), float(variance.sum() ** 0.5))


class Nuts(DensityInference):
    """NumPyro's NUTS. Among many modes a chain often stays in one, which its R-hat then shows."""

    title: ClassVar[str] = "NUTS"
    remedy: ClassVar[str] = "Allow more model.max_seconds, or reparameterise the site."
    is_exact: ClassVar[bool] = True

    pilots: int = setting(6, "Short runs from the prior, of which a chain continues the likeliest.", ge=1)

    def approximate(self, density: Density, start: Gaussian, key: PRNGKeyArray) -> tuple[Gaussian, Any]:
        return fit_gaussian(density.terms, start), None

    def _best_pilots(self, density: Density, seed: int, deadline: float) -> Any:
        """For each chain, the likeliest of its own few short runs from draws of the prior.

        Chains that start together can all miss a mode and still pass R-hat. One that starts from a single draw
        often falls into a mode of no weight, and never leaves.
        """
        start_keys, keys = np.split(chains.host_keys(seed, 2 * chains.CHAINS * self.pilots), 2)
        states = chains.start(density, keys, _prior_points(density, start_keys), sampler=_sampler())
        for _ in range(_PILOT_STRIDES if self.pilots > 1 else 0):
            states, _ = in_shares(functools.partial(chains.advance, density, sampler=_sampler()), states, 1)
            if chains.is_past(deadline):
                break
        best = np.nan_to_num(states.potential_energy, nan=np.inf).reshape(chains.CHAINS, self.pilots).argmin(1)
        return trees.take(states, self.pilots * np.arange(chains.CHAINS) + best)

    def sampled(self, density: Density, budget: Budget) -> Fit:
        deadline = time.monotonic() + budget.max_seconds
        states = self._best_pilots(density, budget.seed, deadline)

        def sites(recorded: tuple[np.ndarray, Sites]) -> tuple[Sites, Sites]:
            draws = sites_at(density, recorded[0], budget.seed)
            return draws, label_free(density, draws)

        run = chains.run_chains(
            _sampler(), density, sites, budget._replace(max_seconds=deadline - time.monotonic()), states
        )
        points, statistics = run.recorded
        if (diverged := statistics["diverging"].mean()) > 0.01:
            note(f"{diverged:.0%} of NUTS's steps diverged, so its posterior may be biased.")
        details = {"divergences": int(statistics["diverging"].sum())}
        flat = trees.merged_chains(points)
        return Fit(
            self.title, None, run.draws, run.convergence, points=flat, sample_stats=statistics, details=details
        )

    def infer(self, density: Density, budget: Budget) -> Fit:
        fit = self.sampled(density, budget)
        if not (fit.convergence and fit.converged):
            return fit
        gaussian = _fitted(density, some := trees.spaced(fit.points, _BRIDGED))
        ratios = (
            log_ratios(density, gaussian, own) for own in (some, normal_points(gaussian, _BRIDGED, budget.seed))
        )
        return replace(fit, log_evidence=bridge(*ratios, min(fit.convergence.min_ess, _BRIDGED)))  # type: ignore[call-arg]
