"""Features that the user has already computed, for any kind of signal."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture
from oneshot_jax.fitting.extraction import read_some
from oneshot_jax.model import Features
from oneshot_jax.plugin import setting
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.signals import Bits, Regions

_FARTHEST = 1e15  # Sums of squares must stay within float32.
_ORDINARY_SPREADS = (1e-6, 1e6)


class Units(NamedTuple):
    """In float64. Applied before rounding to float32, so that a large offset or an extreme scale loses nothing."""

    centre: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> Units:
        spread, (least, most) = np.abs(rows - rows.mean(0)).mean(0).max(), _ORDINARY_SPREADS
        return cls(rows.mean(0), np.array(spread if spread and not least < spread < most else 1.0))


def _some(features: Features, known: Dataset) -> np.ndarray:
    sample, arrays = zip(*read_some(lambda p: (p, features.prepare(p)), known.pictures, 1000), strict=True)
    for picture, array in zip(sample, arrays, strict=True):
        if array.shape != arrays[0].shape:
            raise OneshotError(
                f"{picture.name} has shape {array.shape}, but {sample[0].name} has {arrays[0].shape}."
            )
    return np.stack(arrays)


def _centred(arrays: np.ndarray, state: Units) -> np.ndarray:
    if arrays.shape[-1] != len(state.centre):
        raise OneshotError(
            f"The model was fitted on arrays of {len(state.centre)} numbers, not {arrays.shape[-1]}."
        )
    centred = (arrays - state.centre) / state.unit
    if (farthest := np.abs(centred).max()) > _FARTHEST:
        raise OneshotError(
            f"An array holds a number {farthest:.0e} from the mean, and the limit is {_FARTHEST:.0e}. "
            "Rescale the arrays, or replace the numbers that stand for missing values."
        )
    return centred


class Vectors(Features):
    """One vector a signal: rows of an array, .npy files, or an .npz of 'features' and 'labels'."""

    state_type: ClassVar[Any] = Units
    signal_type: ClassVar[Any] = np.ndarray | Bits
    is_embedding: ClassVar[bool] = True
    array_rank: ClassVar[int | None] = 1

    binary: bool = setting(False, "Keep only whether each number is above its mean, as CMIM needs.")
    centred: bool = setting(True, "Take the known vectors' mean away. Never for a model with `whiten = false`.")

    def fit(self, known: Dataset, seed: int) -> Units:
        units = Units.of(_some(self, known))
        return units if self.centred else Units(np.zeros_like(units.centre), np.ones(()))

    def prepare(self, picture: Picture) -> np.ndarray:
        array = picture.array()
        if array.size != max(array.shape, default=1):
            raise OneshotError(f"{picture.name}: holds an array of shape {array.shape}, not one vector.")
        return array.astype(float).ravel()

    def extractor(self, state: Units) -> Callable[[np.ndarray], Any]:
        def extract(vectors: np.ndarray) -> Any:
            centred = _centred(vectors, state)
            return Bits.pack(centred > 0) if self.binary else centred.astype(np.float32)

        return extract


class RegionArrays(Features):
    """One array a picture, with a row for each region: x, y, radius, then its descriptor.

    Lengths are in units of the square root of the picture's area.
    """

    state_type: ClassVar[Any] = Units
    signal_type: ClassVar[Any] = Regions
    array_rank: ClassVar[int | None] = 2

    regions: int = setting(20, "The most regions that a picture may have.", ge=1)

    def fit(self, known: Dataset, seed: int) -> Units:
        centre, unit = Units.of(_some(self, known)[:, 0, 3:])
        return Units(np.r_[np.zeros(3), centre], np.r_[np.ones(3), np.full(len(centre), unit)])

    def prepare(self, picture: Picture) -> np.ndarray:
        array = picture.array().astype(float)
        if array.ndim != 2 or array.shape[1] < 4 or (array[:, 2] <= 0).any():
            raise OneshotError(f"{picture.name}: each row must be x, y, a positive radius, and a descriptor.")
        if len(array) > self.regions:
            raise OneshotError(f"{picture.name}: has {len(array)} regions, and features.regions is {self.regions}.")
        return np.pad(array, ((0, self.regions - len(array)), (0, 0)))

    def extractor(self, state: Units) -> Callable[[np.ndarray], Regions]:
        def extract(arrays: np.ndarray) -> Regions:
            centred = _centred(arrays, state)
            present = arrays[..., 2] > 0
            rows = np.where(present[..., None], centred, 0).astype(np.float32)
            return Regions(rows[..., :2], rows[..., 2], rows[..., 3:], present, np.ones((len(rows), 2), np.float32))

        return extract
