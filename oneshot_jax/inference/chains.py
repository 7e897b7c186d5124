"""Running NumPyro kernels until their chains agree, or time is up."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from arviz_stats.base import array_stats
from numpyro.infer.mcmc import MCMCKernel

from oneshot_jax.inference.method import Budget, Convergence, Sites
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_shares
from oneshot_jax.runtime.kernels import brief, own_precision, program_kernel, sharded
from oneshot_jax.runtime.lapack import serial_lapack
from oneshot_jax.runtime.machines import from_first_process
from oneshot_jax.runtime.progress import track
from oneshot_jax.runtime.threads import is_abandoned

CHAINS = 4
_STRIDE = 25  # Steps between looks at the clock.
_MOST_DRAWS = 40_000
_ENOUGH_KEPT = 750  # Of each chain.


class Sampler(NamedTuple):
    """Functions of a problem's arrays. Samplers that compare equal share compiled code."""

    make_kernel: Callable[[Any], MCMCKernel]
    record: Callable[[Any], Any]
    """What to keep of a chain's state."""
    warm_up: int
    least_draws: int


class Chains(NamedTuple):
    """Chains x draws x the rest."""

    draws: Sites
    recorded: Any
    convergence: Convergence


def distinct_entries(block: np.ndarray) -> np.ndarray:
    """Of a site's chains x draws, the flat places that vary, without the mirror images in a symmetric matrix."""
    flat = block.reshape(block.shape[0] * block.shape[1], -1).astype(float)
    varies = np.ptp(flat, 0) > 1e-6 * np.abs(flat).max(0)
    if block.ndim > 3 and block.shape[-1] == block.shape[-2] and np.allclose(block[:, :8], block[:, :8].mT):
        varies &= np.broadcast_to(np.tri(block.shape[-1], dtype=bool), block.shape[2:]).ravel()
    return np.flatnonzero(varies)


def _diagnostics(name: str, block: np.ndarray) -> Convergence:
    if not np.isfinite(block).all():
        return Convergence(np.inf, 0.0, 0.0, name)
    size = block.shape[0] * block.shape[1]
    entries = np.moveaxis(block.reshape(*block.shape[:2], -1)[..., distinct_entries(block)], 2, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = np.nan_to_num([array_stats.rhat(one) for one in entries], nan=np.inf, posinf=np.inf)
        bulk = np.nan_to_num([array_stats.ess(one) for one in entries])
        tail = np.nan_to_num([array_stats.ess(one, method="tail", prob=(0.05, 0.95)) for one in entries], nan=size)
    return Convergence(
        float(r_hat.max(initial=1)), float(bulk.min(initial=size)), float(tail.min(initial=size)), name
    )


def convergence(draws: dict[str, np.ndarray]) -> Convergence:
    """The worst rank-normalised split R-hat, bulk ESS and tail ESS. What never varies at all is passed over."""
    each = [_diagnostics(name, block) for name, block in draws.items()]
    r_hats, bulks, tails, _ = zip(*each, strict=True)
    worst = max(each, key=lambda one: (not one.converged, one.max_r_hat))
    return Convergence(max(r_hats), min(bulks), min(tails), worst.worst_site)


def _started(problem: Any, key: Any, position: Any, sampler: Sampler) -> tuple[MCMCKernel, Any]:
    mcmc_kernel = sampler.make_kernel(problem)
    return mcmc_kernel, mcmc_kernel.init(key, sampler.warm_up, position, (), {})


@program_kernel
@brief
def start(problem: Any, keys: Any, positions: Any, *, sampler: Sampler) -> Any:
    return jax.lax.map(lambda chain: _started(problem, chain[0], chain[1], sampler)[1], (keys, positions))


@own_precision
@sharded
@serial_lapack
def advance(problem: Any, states: Any, *, sampler: Sampler) -> Any:
    def chain(state: Any) -> Any:
        # NumPyro's kernels build their step when initialised; the state that this makes is not used.
        mcmc_kernel, _ = _started(problem, state.rng_key, state.z, sampler)

        def step(state: Any, _: None) -> tuple[Any, Any]:
            state = mcmc_kernel.sample(state, (), {})
            return state, sampler.record(state)

        return jax.lax.scan(step, state, length=_STRIDE)

    return jax.lax.map(chain, states)


def is_past(deadline: float) -> bool:
    return is_abandoned() or bool(from_first_process(b"late" * (time.monotonic() > deadline)))


def host_keys(seed: int, count: int) -> np.ndarray:
    return np.asarray(jax.random.split(jax.random.PRNGKey(seed), count))


def by_chain(function: Callable[[Any], Any], draws: Any) -> Any:
    """Apply a function of one axis of draws to chains x draws."""
    size = jax.tree.leaves(draws)[0].shape[:2]
    return jax.tree.map(lambda own: own.reshape(*size, *own.shape[1:]), function(trees.merged_chains(draws)))


def run_chains(
    sampler: Sampler, problem: Any, sites: Callable[[Any], tuple[Sites, Sites]], budget: Budget, states: Any = None
) -> Chains:
    """Extends the chains for as long as they fail the diagnostics.

    From what was recorded, `sites` gives the draws, and the quantities that must converge.
    """
    deadline = time.monotonic() + budget.max_seconds
    if states is None:
        states = start(problem, host_keys(budget.seed, CHAINS), None, sampler=sampler)
    stride = functools.partial(advance, problem, sampler=sampler)
    records: list[Any] = []
    warm_up = -(-sampler.warm_up // _STRIDE)
    wanted = warm_up + -(-sampler.least_draws // _STRIDE)
    while True:
        for _ in track(range(len(records), wanted), "Sampling", wanted - len(records)):
            states, record = in_shares(stride, states, 1)
            records.append(record)
            if late := is_past(deadline):
                break
        recorded = jax.tree.map(lambda *parts: np.concatenate(parts, 1), *(records[warm_up:] or records[-1:]))
        # Chains are long only where they mix slowly, so thinning loses little, and bounds the work on each draw.
        thinning = max(_STRIDE * (len(records) - warm_up) // max(sampler.least_draws, _ENOUGH_KEPT), 1)
        recorded = trees.take(recorded, (slice(None), slice(None, None, thinning)))
        draws, monitored = by_chain(sites, recorded)
        chains = Chains(draws, recorded, convergence(monitored))
        if chains.convergence.converged or late or wanted * _STRIDE > _MOST_DRAWS:
            return chains
        growth = np.clip(1.1 * chains.convergence.shortfall, 1.25, 2.5)
        wanted = warm_up + math.ceil(growth * (wanted - warm_up))
