"""Parallel tempering over any Gibbs sweep, as a NumPyro kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro.infer.mcmc import MCMCKernel

_SWEEPS_A_ROUND = 25  # Of the warm-up, after each of which the powers move.


class TemperedState(NamedTuple):
    z: Any
    """The replica at power 1, under the name that NumPyro collects."""
    replicas: Any
    log_joints: Float[Array, " powers"]
    powers: Float[Array, " powers"]
    rejections: Float[Array, " gaps"]
    """Of swaps between neighbours, summed over this round."""
    sweeps: Array
    rng_key: PRNGKeyArray


def _respaced(powers: Array, rejections: Array) -> Array:
    """So that swaps fail equally often across every gap (Syed and others, 2022)."""
    barrier = jnp.cumulative_sum(rejections + 0.02 * _SWEEPS_A_ROUND, include_initial=True)
    return (powers + jnp.interp(jnp.linspace(0, barrier[-1], len(powers)), barrier, powers)) / 2


class ParallelTempering(MCMCKernel):
    """Each replica samples the joint raised to a power, from 0 to 1. Even and odd neighbours try swaps in turn."""

    def __init__(
        self,
        start: Callable[[PRNGKeyArray], Any],
        sweep: Callable[[Any, Array, PRNGKeyArray], Any],
        log_joint: Callable[[Any], Array],
        replicas: int,
    ):
        self._start, self._sweep, self._log_joint, self._count = start, sweep, log_joint, replicas

    @property
    def sample_field(self) -> str:
        return "z"

    def init(
        self, rng_key: Any, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> TemperedState:
        self._warm_up, keys = num_warmup, jax.random.split(rng_key, self._count + 1)
        replicas, powers = jax.vmap(self._start)(keys[1:]), jnp.linspace(1, 0, self._count)[::-1]
        log_joints, rejections = jnp.zeros(self._count), jnp.zeros(self._count - 1)  # Each sweep measures both.
        return TemperedState(_coldest(replicas), replicas, log_joints, powers, rejections, jnp.int32(0), keys[0])

    def sample(self, state: TemperedState, model_args: Any, model_kwargs: Any) -> TemperedState:
        powers, own = state.powers, jnp.arange(self._count)
        keys = jax.random.split(state.rng_key, self._count + 2)
        replicas = jax.vmap(self._sweep)(state.replicas, powers, keys[2:])
        log_joints = jax.vmap(self._log_joint)(replicas)
        partner = jnp.clip(own + 1 - 2 * ((own + state.sweeps) % 2), 0, self._count - 1)
        log_ratio = (powers - powers[partner]) * (log_joints[partner] - log_joints)
        chance = jax.random.uniform(keys[1], own.shape)[jnp.minimum(own, partner)]
        source = jnp.where(jnp.log(chance) < log_ratio, partner, own)
        replicas, sweeps = jax.tree.map(lambda leaf: leaf[source], replicas), state.sweeps + 1

        rejections = state.rejections - jnp.expm1(-jnp.maximum(jnp.diff(powers) * jnp.diff(log_joints), 0))
        is_round_over = (sweeps % _SWEEPS_A_ROUND == 0) & (sweeps < self._warm_up)
        powers = jnp.where(is_round_over, _respaced(powers, rejections), powers)
        rejections = jnp.where(is_round_over, 0, rejections)
        return TemperedState(_coldest(replicas), replicas, log_joints[source], powers, rejections, sweeps, keys[0])


def _coldest(replicas: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[-1], replicas)
