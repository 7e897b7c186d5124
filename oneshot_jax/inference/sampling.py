"""Running NumPyro kernels until their chains agree, or time is up."""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from arviz_stats.base import array_stats
from numpyro.infer import NUTS, init_to_median, init_to_sample
from numpyro.infer.mcmc import MCMCKernel
from numpyro.infer.util import initialize_model

from oneshot_jax.inference.summary import PILOTS, Budget, Convergence, Summary
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_shares
from oneshot_jax.runtime.errors import note
from oneshot_jax.runtime.kernels import float64, kernel, sharded
from oneshot_jax.runtime.machines import from_first_process
from oneshot_jax.runtime.progress import track
from oneshot_jax.runtime.threads import is_abandoned

CHAINS = 4
_STRIDE = 25  # Steps between looks at the clock.
_MOST_DRAWS = 40_000
_PILOT_STRIDES = 2


class Sampler(NamedTuple):
    """Functions of a problem's arrays. Samplers that compare equal share compiled code."""

    make_kernel: Callable[[Any], MCMCKernel]
    record: Callable[[Any, Any], tuple[dict[str, Any], Any]]
    """From the problem and a chain's state: the quantities that must converge, and anything else to keep."""
    warm_up: int
    least_draws: int


class Chains(NamedTuple):
    """Chains x draws x the rest."""

    monitored: dict[str, np.ndarray]
    kept: Any
    convergence: Convergence


def convergence(draws: dict[str, np.ndarray]) -> Convergence:
    """The worst rank-normalised split R-hat and bulk ESS. What never varies at all is passed over."""
    flat = np.concatenate([block.reshape(*block.shape[:2], -1) for block in draws.values()], 2)
    if not np.isfinite(flat).all():
        return Convergence(np.inf, 0.0)
    varying = np.moveaxis(flat[..., np.ptp(flat, axis=(0, 1)) > 1e-9 * np.abs(flat).max((0, 1))], 2, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = np.nan_to_num([array_stats.rhat(one) for one in varying], nan=np.inf, posinf=np.inf)
        ess = np.nan_to_num([array_stats.ess(one) for one in varying])
    return Convergence(float(r_hat.max(initial=1)), float(ess.min(initial=flat[..., 0].size)))


def _started(problem: Any, key: Any, position: Any, sampler: Sampler) -> tuple[MCMCKernel, Any]:
    mcmc_kernel = sampler.make_kernel(problem)
    return mcmc_kernel, mcmc_kernel.init(key, sampler.warm_up, position, (), {})


@float64
@kernel
def _start(problem: Any, keys: Any, positions: Any, *, sampler: Sampler) -> Any:
    return jax.lax.map(lambda chain: _started(problem, chain[0], chain[1], sampler)[1], (keys, positions))


@float64
@sharded
def _advance(problem: Any, states: Any, *, sampler: Sampler) -> Any:
    def chain(state: Any) -> Any:
        # NumPyro's kernels build their step when initialised; the state that this makes is not used.
        mcmc_kernel, _ = _started(problem, state.rng_key, state.z, sampler)

        def step(state: Any, _: None) -> tuple[Any, Any]:
            state = mcmc_kernel.sample(state, (), {})
            return state, sampler.record(problem, state)

        return jax.lax.scan(step, state, length=_STRIDE)

    return jax.lax.map(chain, states)


def _is_past(deadline: float) -> bool:
    return is_abandoned() or bool(from_first_process(b"late" * (time.monotonic() > deadline)))


def host_keys(seed: int, count: int) -> np.ndarray:
    return np.asarray(jax.random.split(jax.random.PRNGKey(seed), count))


def run_chains(sampler: Sampler, problem: Any, budget: Budget, states: Any = None) -> Chains:
    """Extends the chains by half each time that they fail the diagnostics."""
    deadline = time.monotonic() + budget.max_seconds
    if states is None:
        states = _start(problem, host_keys(budget.seed, CHAINS), None, sampler=sampler)
    advance = functools.partial(_advance, problem, sampler=sampler)
    records: list[Any] = []
    warm_up = -(-sampler.warm_up // _STRIDE)
    wanted = warm_up + -(-sampler.least_draws // _STRIDE)
    while True:
        for _ in track(range(len(records), wanted), "Sampling", wanted - len(records)):
            states, record = in_shares(advance, states, 1)
            records.append(record)
            if late := _is_past(deadline):
                break
        monitored, kept = jax.tree.map(
            lambda *parts: np.concatenate(parts, 1), *(records[warm_up:] or records[-1:])
        )
        chains = Chains(monitored, kept, convergence(monitored))
        if chains.convergence.converged or late or wanted * _STRIDE > _MOST_DRAWS:
            return chains
        wanted += -(-(wanted - warm_up) // 2)


Program = Callable[[Any], Any]
"""A NumPyro program of one argument, a tree of arrays."""


def initialised(program: Program, data: Any, key: Any, dispersed: bool = False) -> Any:
    start = init_to_sample if dispersed else init_to_median(num_samples=3)
    return initialize_model(key, program, model_args=(data,), init_strategy=start)


@float64
@kernel
def _positions(data: Any, keys: Any, *, program: Program) -> Any:
    return jax.lax.map(lambda key: initialised(program, data, key, dispersed=True).param_info.z, keys)


@functools.lru_cache(maxsize=8)
def _nuts(program: Program, record: Callable[..., Any]) -> Sampler:
    def model(data: Any) -> Any:
        return initialised(program, data, jax.random.PRNGKey(0))

    def recorded(data: Any, state: Any) -> tuple[dict[str, Any], Any]:
        monitored, kept = record(data, model(data).postprocess_fn(state.z))
        return monitored, (kept, state.diverging)

    return Sampler(
        lambda data: NUTS(potential_fn=model(data).potential_fn, max_tree_depth=8),
        recorded,
        warm_up=300,
        least_draws=400,
    )


def _best_pilots(program: Program, sampler: Sampler, data: Any, pilots: int, seed: int, deadline: float) -> Any:
    """For each chain, the likeliest of its own few short runs from draws of the prior.

    Chains that start together can all miss a mode and still pass R-hat. One that starts from a single draw
    often falls into a mode of no weight, and never leaves.
    """
    start_keys, keys = np.split(host_keys(seed, 2 * CHAINS * pilots), 2)
    states = _start(data, keys, _positions(data, start_keys, program=program), sampler=sampler)
    for _ in range(_PILOT_STRIDES if pilots > 1 else 0):
        states, _ = in_shares(functools.partial(_advance, data, sampler=sampler), states, 1)
        if _is_past(deadline):
            break
    best = np.nan_to_num(states.potential_energy, nan=np.inf).reshape(CHAINS, pilots).argmin(1)
    return trees.take(states, pilots * np.arange(CHAINS) + best)


def run_nuts(program: Program, record: Callable[..., Any], data: Any, budget: Budget, pilots: int) -> Chains:
    """`record` takes the data and the sites' values. With the same two functions, new data compiles nothing."""
    deadline, sampler = time.monotonic() + budget.max_seconds, _nuts(program, record)
    states = _best_pilots(program, sampler, data, pilots, budget.seed, deadline)
    chains = run_chains(sampler, data, budget._replace(max_seconds=deadline - time.monotonic()), states)
    kept, diverged = chains.kept
    if diverged.mean() > 0.01:
        note(f"{diverged.mean():.0%} of NUTS's steps diverged, so its posterior may be biased.")
    return chains._replace(kept=kept)


def summarise_nuts(program: Callable[[], Any], budget: Budget) -> Summary:
    chains = run_nuts(lambda _: program(), lambda _, sites: (sites, None), None, budget, PILOTS)
    return Summary("NUTS", chains.monitored, chains.convergence)
