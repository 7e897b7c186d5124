"""Features from the pretrained DINOv2 (Oquab and others, 2023)."""

import math
import os
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import ValidationInfo, field_validator

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture, square
from oneshot_jax.model import Features
from oneshot_jax.plugin import Origin, setting
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.kernels import kernel
from oneshot_jax.signals import Regions
from oneshot_zoo.features.dinov2 import weights as dinov2_weights
from oneshot_zoo.features.dinov2.transformer import Seen, VisionTransformer


def _embedding(seen: list[Seen], middle: float) -> np.ndarray:
    last, halfway = (np.asarray(seen[block].class_token) for block in (-1, len(seen) // 2))
    return np.hstack([last, middle * halfway]) if middle else last


@kernel
def _attended(seen: Seen, *, count: int) -> Regions:
    pictures, side = len(seen.attention), math.isqrt(seen.attention.shape[1])
    chosen = jax.lax.top_k(seen.attention, min(count, side * side))[1]
    regions: Any = (
        (jnp.stack([chosen % side, chosen // side], -1) + 0.5) / side,
        jnp.full(chosen.shape, 1 / side),
        jnp.take_along_axis(seen.patches, chosen[..., None], 1),
        jnp.ones(chosen.shape, bool),
        jnp.ones((pictures, 2)),
        seen.class_token,
    )
    return Regions(*regions)


class _Dinov2(Features):
    state_type: ClassVar[Any] = np.ndarray
    batch: ClassVar[int] = 4
    costly: ClassVar[bool] = True
    is_embedding: ClassVar[bool] = True

    weights: str = setting(dinov2_weights.DEFAULT, "A Hugging Face name, or a folder relative to the config.")
    size: int = setting(168, "Side to which pictures are squeezed: a multiple of 14.", ge=14, le=1036)

    @field_validator("weights")
    @classmethod
    def _relative_to_config(cls, weights: str, info: ValidationInfo) -> str:
        folder = (info.context or Origin()).folder / os.path.expanduser(weights)
        return str(folder.resolve()) if folder.is_dir() else weights

    def _load(self) -> tuple[VisionTransformer, np.ndarray]:
        return dinov2_weights.load(os.environ.get(dinov2_weights.FOLDER_VARIABLE) or self.weights, self.size)

    def network(self, state: np.ndarray) -> VisionTransformer:
        network, checksums = self._load()
        if not np.array_equal(checksums, state):
            raise OneshotError(f"The weights '{self.weights}' differ from those this model was fitted with.")
        return network

    def fit(self, known: Dataset, seed: int) -> np.ndarray:
        return self._load()[1]

    def prepare(self, picture: Picture) -> np.ndarray:
        return square(picture.image(), self.size, "RGB")


class Dinov2Embedding(_Dinov2):
    """DINOv2's class token."""

    middle: float = setting(
        0.0, "Weight of the middle block's token too, which keeps more of colour and form.", ge=0
    )

    def extractor(self, state: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        network = self.network(state)
        return lambda pixels: _embedding(network(pixels), self.middle)


class Dinov2Regions(_Dinov2):
    """The patch tokens that DINOv2's class token attends to most, as regions."""

    signal_type: ClassVar[Any] = Regions

    regions: int = setting(40, "Patches kept.", ge=1)

    def extractor(self, state: np.ndarray) -> Callable[[np.ndarray], Regions]:
        network = self.network(state)
        return lambda pixels: _attended(network(pixels)[-1], count=self.regions)
