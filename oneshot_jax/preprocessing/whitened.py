"""Models of whitened vectors: the settings that they share, and their codes."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from oneshot_jax.model import Known, Model
from oneshot_jax.plugin import setting
from oneshot_jax.preprocessing.whitening import Sample, Whitening
from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.runtime.executables import cached_on_disk
from oneshot_jax.runtime.kernels import kernel
from oneshot_jax.signals import as_vectors


@cached_on_disk
@kernel
def _whitened(whitening: Whitening, vectors: Float[Array, "pictures features"]) -> Float[Array, "pictures axes"]:
    whitened = (vectors - whitening.centre) @ whitening.basis
    if whitened.shape[1] < 8:
        return whitened  # With so few axes, length is much of what tells classes apart.
    # The length of an embedding mostly says how typical it is, and has far heavier tails than a Gaussian's.
    return whitened * jax.lax.rsqrt(jnp.mean(whitened**2, 1, keepdims=True) + 1e-30)


def whitened(whitening: Whitening, signals: Any) -> Float[np.ndarray, "pictures axes"]:
    return in_batches(lambda batch: _whitened(whitening, as_vectors(batch)), signals, 512)


class WhitenedModel(Model):
    standardised: bool | None = setting(None, "Divide each feature by its spread within classes. Chosen if unset.")
    shrinkage: float | None = setting(None, "Of the within-class covariance to a sphere. Chosen if unset.", gt=0)
    emphasis: float | None = setting(
        None, "On the axes that tell known classes apart. Chosen if unset.", ge=0, lt=1
    )
    dimensions: int = setting(1024, "Longer vectors are first reduced to this many principal components.", ge=1)

    def with_whitening(self, known: Known) -> tuple[Self, Whitening]:
        """With the settings that it chose filled in."""
        sample = Sample(known, self.dimensions)
        recipe = sample.choose(self.standardised, self.shrinkage, self.emphasis)
        return self.replace(**recipe._asdict()), sample.whitening(recipe)
