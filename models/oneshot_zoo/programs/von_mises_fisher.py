"""Classes of unit vectors."""

import jax
import jax.numpy as jnp
import numpyro
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro.distributions import Distribution, Normal, constraints

_ANGLES = 512


def _unit(vectors: Array) -> Array:
    return vectors / jnp.linalg.norm(vectors, axis=-1, keepdims=True)


class VonMisesFisher(Distribution):
    """NumPyro has none. The angle from the mean has one dimension, so it is integrated and drawn on a grid."""

    support = constraints.sphere
    pytree_data_fields = ("direction", "concentration")

    def __init__(self, direction: Float[Array, " dimensions"], concentration: Float[Array, ""]):
        self.direction, self.concentration = direction, concentration
        super().__init__(event_shape=direction.shape)

    def _angles(self) -> tuple[Array, Array, Array]:
        """The grid's midpoints and step, and the log of each one's mass. Past the last there is next to none."""
        size = self.event_shape[0]
        reach = 4 * ((size**0.5 + 6) ** 2 / 4 / jax.lax.stop_gradient(self.concentration)) ** 0.5
        step = jnp.minimum(reach, jnp.pi) / _ANGLES
        angles = (jnp.arange(_ANGLES) + 0.5) * step
        return (
            angles,
            step,
            self.concentration * (jnp.cos(angles) - 1) + (size - 2) * jnp.log(jnp.sin(angles)) + jnp.log(step),
        )

    def log_prob(self, value: Array) -> Array:
        half = (self.event_shape[0] - 1) / 2
        log_normaliser = jax.nn.logsumexp(self._angles()[2]) + jnp.log(2) + half * jnp.log(jnp.pi) - gammaln(half)
        return self.concentration * (value @ self.direction - 1) - log_normaliser

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        (angles, step, log_mass), keys = self._angles(), jax.random.split(key, 3)
        angle = angles[jax.random.categorical(keys[0], log_mass, shape=sample_shape)]
        angle = (angle + step * (jax.random.uniform(keys[1], sample_shape) - 0.5))[..., None]
        noise = jax.random.normal(keys[2], (*sample_shape, *self.event_shape))
        across = _unit(noise - (noise @ self.direction)[..., None] * self.direction)
        return jnp.cos(angle) * self.direction + jnp.sin(angle) * across


def von_mises_fisher(examples: Float[Array, "examples dimensions"]) -> None:
    """A class is a direction, and its pictures' directions gather about it."""
    size = examples.shape[1]
    concentration = size * numpyro.param("concentration", 1.0, constraint=constraints.positive)
    # A standard normal's direction is uniform over the sphere.
    direction = _unit(numpyro.sample("direction", Normal().expand([size]).to_event(1)))
    with numpyro.plate("examples", len(examples)):
        numpyro.sample("example", VonMisesFisher(direction, concentration), obs=_unit(examples))
