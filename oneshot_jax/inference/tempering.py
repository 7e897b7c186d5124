"""Parallel tempering over any Gibbs sweep, as a NumPyro kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro.infer.mcmc import MCMCKernel


class TemperedState(NamedTuple):
    z: Any
    """The replica at power 1, under the name that NumPyro collects."""
    replicas: Any
    log_joints: Float[Array, " powers"]
    sweeps: Array
    rng_key: PRNGKeyArray


class ParallelTempering(MCMCKernel):
    """Replica i samples the joint raised to `powers[i]`. Even and odd neighbours try swaps in turn."""

    def __init__(
        self,
        start: Callable[[PRNGKeyArray], Any],
        sweep: Callable[[Any, Array, PRNGKeyArray], Any],
        log_joint: Callable[[Any], Array],
        powers: np.ndarray,
    ):
        self._start, self._sweep, self._log_joint, self._powers = start, sweep, log_joint, powers

    @property
    def sample_field(self) -> str:
        return "z"

    def _state(self, replicas: Any, log_joints: Array, sweeps: Array, key: PRNGKeyArray) -> TemperedState:
        return TemperedState(jax.tree.map(lambda leaf: leaf[-1], replicas), replicas, log_joints, sweeps, key)

    def init(
        self, rng_key: Any, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> TemperedState:
        keys = jax.random.split(rng_key, len(self._powers) + 1)
        replicas = jax.vmap(self._start)(keys[1:])
        return self._state(replicas, jax.vmap(self._log_joint)(replicas), jnp.int32(0), keys[0])

    def sample(self, state: TemperedState, model_args: Any, model_kwargs: Any) -> TemperedState:
        powers, count = jnp.asarray(self._powers), len(self._powers)
        keys = jax.random.split(state.rng_key, count + 2)
        replicas = jax.vmap(self._sweep)(state.replicas, powers, keys[2:])
        log_joints = jax.vmap(self._log_joint)(replicas)
        own = jnp.arange(count)
        partner = jnp.clip(own + 1 - 2 * ((own + state.sweeps) % 2), 0, count - 1)
        log_ratio = (powers - powers[partner]) * (log_joints[partner] - log_joints)
        chance = jax.random.uniform(keys[1], (count,))[jnp.minimum(own, partner)]
        source = jnp.where(jnp.log(chance) < log_ratio, partner, own)
        swapped = jax.tree.map(lambda leaf: leaf[source], replicas)
        return self._state(swapped, log_joints[source], state.sweeps + 1, keys[0])


def stepping_stones(log_joints: Float[np.ndarray, "... powers"], powers: np.ndarray) -> float:
    """The log of the normaliser at the last power over that at the first.

    Each gap is crossed from both ends to its middle, which varies less than crossing from one.
    """
    samples, half_gaps = log_joints.reshape(-1, len(powers)), np.diff(powers) / 2
    upwards, downwards = half_gaps * samples[:, :-1], -half_gaps * samples[:, 1:]
    return float((np.logaddexp.reduce(upwards) - np.logaddexp.reduce(downwards)).sum())
