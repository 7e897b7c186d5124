"""Features from the pretrained DINOv2 (Oquab and others, 2023) and SigLIP 2 (Tschannen and others, 2025)."""

import math
import os
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import ValidationInfo, field_validator

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture
from oneshot_jax.model import Features
from oneshot_jax.plugin import Origin, setting
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.kernels import kernel
from oneshot_jax.signals import Regions
from oneshot_zoo.features.vit.framing import framed
from oneshot_zoo.features.vit.transformer import Output, VisionTransformer
from oneshot_zoo.features.vit.weights import DINOV2, SIGLIP, load

_WEIGHTS = "A Hugging Face name, or a folder relative to the config."


@kernel
def _attended(output: Output, *, count: int) -> Regions:
    assert output.patches is not None
    pictures, side = len(output.attention), math.isqrt(output.attention.shape[1])
    chosen = jax.lax.top_k(output.attention, min(count, side * side))[1]
    regions: Any = (
        (jnp.stack([chosen % side, chosen // side], -1) + 0.5) / side,
        jnp.full(chosen.shape, 1 / side),
        jnp.take_along_axis(output.patches, chosen[..., None], 1),
        jnp.ones(chosen.shape, bool),
        jnp.ones((pictures, 2)),
        output.summary,
    )
    return Regions(*regions)


class Pretrained(Features):
    state_type: ClassVar[Any] = np.ndarray
    batch: ClassVar[int] = 4
    costly: ClassVar[bool] = True
    is_embedding: ClassVar[bool] = True
    family: ClassVar[str] = "dinov2"

    weights: str = setting(DINOV2, _WEIGHTS)
    size: int = setting(168, "Side of the square that the network sees: a multiple of 14.", ge=14, le=1036)
    arithmetic: Literal["float32", "bfloat16", "int8"] = setting(
        "float32", "Of the large products. With int8, scores differ between machines by some tenths of a nat."
    )

    @field_validator("weights")
    @classmethod
    def _relative_to_config(cls, weights: str, info: ValidationInfo) -> str:
        folder = (info.context or Origin()).folder / os.path.expanduser(weights)
        return str(folder.resolve()) if folder.is_dir() else weights

    def network(self, state: np.ndarray) -> VisionTransformer:
        network, checksums = load(self.weights, self.family, self.size, self.arithmetic)
        if not np.array_equal(checksums, state):
            raise OneshotError(f"The weights '{self.weights}' differ from those this model was fitted with.")
        return network

    def fit(self, known: Dataset, seed: int) -> np.ndarray:
        return load(self.weights, self.family, self.size, self.arithmetic)[1]


class _Embedding(Pretrained):
    framing: Literal["squeeze", "crop", "pad"] = setting(
        "squeeze", "How a picture is made square. crop is DINOv2's own way: the central 7/8 of the shorter side."
    )
    patches: float = setting(0.0, "Weight of the mean of the last block's patch tokens too.", ge=0)

    def prepare(self, picture: Picture) -> np.ndarray:
        return framed(picture.image(), self.size, self.framing)

    def _embedder(self, state: np.ndarray, middle: float) -> Callable[[np.ndarray], np.ndarray]:
        network = self.network(state)

        def embed(pixels: np.ndarray) -> np.ndarray:
            output = network(pixels, with_patches=bool(self.patches))
            parts = [np.asarray(output.summary)]
            if middle:
                parts.append(middle * np.asarray(output.middle))
            if self.patches:
                parts.append(self.patches * np.asarray(output.patches).mean(1))
            return np.hstack(parts)

        return embed


class Dinov2Embedding(_Embedding):
    """DINOv2's class token."""

    middle: float = setting(
        0.0, "Weight of the middle block's token too, which keeps more of colour and form.", ge=0
    )

    def extractor(self, state: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return self._embedder(state, self.middle)


class SiglipEmbedding(_Embedding):
    """SigLIP's embedding of a picture."""

    family: ClassVar[str] = "siglip"

    weights: str = setting(SIGLIP, _WEIGHTS)
    size: int = setting(224, "Side of the square that the network sees: a multiple of 16.", ge=14, le=1036)

    def extractor(self, state: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return self._embedder(state, middle=0)


class Dinov2Regions(Pretrained):
    """The patch tokens that DINOv2's class token attends to most, as regions."""

    signal_type: ClassVar[Any] = Regions

    regions: int = setting(40, "Patches kept.", ge=1)

    def prepare(self, picture: Picture) -> np.ndarray:
        return framed(picture.image(), self.size, "squeeze")

    def extractor(self, state: np.ndarray) -> Callable[[np.ndarray], Regions]:
        network = self.network(state)
        return lambda pixels: _attended(network(pixels, with_patches=True), count=self.regions)
