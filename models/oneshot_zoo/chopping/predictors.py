"""Split predictors: linear responses, and the Gaussians that turn them into evidence (section 3.2)."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int8

from oneshot_jax.model import Known
from oneshot_jax.plugin import Plugin


class Gaussians(NamedTuple):
    """Of a split's response, given the label 0 and given the label 1."""

    mean: Float[np.ndarray, "splits 2"]
    deviation: Float[np.ndarray, "splits 2"]

    @classmethod
    def of(cls, responses: Float[Array, "... samples"], labels: Float[Array, "... samples"]) -> Gaussians:
        """Labels are -1 and +1, or 0 for samples to ignore."""
        sides, responses = jnp.stack([labels < 0, labels > 0], -2), responses[..., None, :]
        mean = jnp.mean(jnp.broadcast_to(responses, sides.shape), -1, where=sides)
        variance = jnp.mean((responses - mean[..., None]) ** 2, -1, where=sides)
        # A response that never varies must still give finite evidence.
        least = 1e-4 * jnp.diff(mean, axis=-1) ** 2 + 1e-12 * (1 + mean**2).sum(-1, keepdims=True)
        moments: Any = mean, jnp.sqrt(jnp.maximum(variance, least))
        return cls(*moments)

    def logits(self, responses: Float[Array, "... splits"]) -> Float[Array, "... splits"]:
        """The log likelihood ratio of the label 1 to the label 0: the logit of the paper's alpha."""
        zero, one = ((responses - self.mean[:, side]) / self.deviation[:, side] for side in (0, 1))
        return (zero - one) * (zero + one) / 2 + jnp.log(self.deviation[:, 0] / self.deviation[:, 1])


class Predictors(NamedTuple):
    weights: Float[np.ndarray, "splits features"]
    bias: Float[np.ndarray, " splits"]
    gaussians: Gaussians


Trainer = Callable[[Int8[np.ndarray, "splits classes"], np.ndarray], Predictors]
"""From some splits' labels, and their numbers, to their predictors."""


class Learner(Plugin):
    """Extends a labelling of the known classes to all pictures."""

    group: ClassVar[str] = "learners"
    batch: ClassVar[int | None] = None
    """If set, splits always come in the same runs of this many, whatever the model's own `batch`."""

    def settled(self, known: Known) -> Learner:
        """As for a model."""
        return self

    @abstractmethod
    def trainer(self, known: Known) -> Trainer:
        """Does the work that splits share. A split's predictor may not depend on the others in its batch."""
