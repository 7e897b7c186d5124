"""The trivial methods that a result must be read beside."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, Float, UInt8

from oneshot_jax.data.gradients import locally_normalised, orientation_histograms
from oneshot_jax.data.pictures import Picture, square
from oneshot_jax.model import Features, Known, Model
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.kernels import kernel
from oneshot_jax.signals import Regions, as_vectors


class Pixels(Features):
    """Grey pixels."""

    size: int = setting(38, "Side to which pictures are squeezed.", ge=1, le=2048)

    def prepare(self, picture: Picture) -> np.ndarray:
        return square(picture.image(), self.size, "L").ravel()

    def extractor(self, state: None) -> Callable[[np.ndarray], np.ndarray]:
        return lambda pixels: pixels.astype(np.float32)


@kernel
def _hog(grey: UInt8[Array, "pictures 66 66"]) -> Float[Array, "pictures 576"]:
    return jax.vmap(lambda one: locally_normalised(orientation_histograms(one / 255, 8, 9, False)).ravel())(grey)


class Hog(Features):
    """Histograms of oriented gradients over 64 x 64 pixels."""

    batch: ClassVar[int] = 64

    def prepare(self, picture: Picture) -> np.ndarray:
        return np.pad(square(picture.image(), 64, "L"), 1, mode="edge")

    def extractor(self, state: None) -> Callable[[np.ndarray], Array]:
        return _hog


class PictureSize(Features):
    """Width and height alone."""

    def prepare(self, picture: Picture) -> np.ndarray:
        return np.log(picture.image().size)

    def extractor(self, state: None) -> Callable[[np.ndarray], np.ndarray]:
        return lambda sizes: sizes


def _vectors(signals: Any) -> np.ndarray:
    return as_vectors(signals.whole if isinstance(signals, Regions) else signals)


class NearestNeighbour(Model):
    """The similarity of a query to the nearest example."""

    knowledge_type: ClassVar[Any] = np.ndarray
    posterior_type: ClassVar[Any] = np.ndarray

    centred: bool = setting(True, "Take away the known pictures' mean first.")
    cosine: bool = setting(True, "Compare directions only.")

    def fit(self, known: Known) -> np.ndarray:
        sample = trees.take(known.signals, slice(None, None, len(known.classes) // 2000 + 1))
        return _vectors(sample).mean(0) * self.centred

    def encode(self, knowledge: np.ndarray, signals: Any) -> np.ndarray:
        vectors = _vectors(signals) - knowledge
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12) if self.cosine else vectors

    def learn(self, knowledge: np.ndarray, examples: np.ndarray, seed: int) -> np.ndarray:
        return examples

    def score(self, knowledge: np.ndarray, posterior: np.ndarray, queries: np.ndarray) -> np.ndarray:
        if self.cosine:
            return np.einsum("qd,ed->qe", queries, posterior).max(1)
        return -np.linalg.norm(queries[:, None] - posterior, axis=2).min(1)


def controls(wanted: tuple[str, ...], features: Features) -> dict[str, tuple[Features, Model]]:
    """Those of the wanted controls that suit these features, by the names that results give them."""
    found: dict[str, tuple[Features, Model]] = {}
    if features.array_rank is None:
        if "pixels" in wanted:
            found["cosine on pixels"] = (
                Pixels(size=min(getattr(features, "size", 38), 38)),
                NearestNeighbour(),
            )
        if "size" in wanted:
            found["picture size alone"] = PictureSize(), NearestNeighbour(centred=False, cosine=False)
        if "hog" in wanted:
            found["HOG nearest neighbour"] = Hog(), NearestNeighbour()
    if "same features" in wanted and features.is_embedding:
        found["cosine on the same features"] = features, NearestNeighbour(centred=False)
    return found
