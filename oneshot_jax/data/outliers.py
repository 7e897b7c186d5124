"""Arrays so far from the rest that one of them would decide every mean and variance."""

from collections.abc import Sequence

import numpy as np

_TOO_FAR = 100  # Times the distance within which nine in ten lie.
_SAMPLE = 1000


def far_out(arrays: Sequence[np.ndarray]) -> list[int]:
    """Their positions. A code for a missing value, such as 1e9 or -9999, is the usual cause."""
    if len(arrays) < 3 or len({array.shape[-1:] for array in arrays}) > 1 or not arrays[0].ndim:
        return []
    centre = np.median(np.vstack(arrays[:: len(arrays) // _SAMPLE + 1]).astype(float), 0)
    distances = np.array([np.abs(array - centre).max() for array in arrays])
    usual = np.quantile(distances, 0.9, method="lower")
    return np.flatnonzero(distances > _TOO_FAR * usual).tolist() if usual else []
