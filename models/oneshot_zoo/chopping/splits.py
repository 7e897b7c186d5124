"""Random balanced labellings of the known classes (section 3.1)."""

import math

import numpy as np
from jaxtyping import Int8

from oneshot_jax.runtime.streams import Stream


def distinct_splits(classes: int, used: int) -> int:
    """A labelling and its opposite are one split."""
    return math.comb(classes, used) * math.comb(used, used // 2) // (1 if used % 2 else 2)


def draw_splits(classes: int, used: int, count: int, seed: int) -> Int8[np.ndarray, "splits classes"]:
    """Up to `count` distinct splits, each of `used` classes labelled -1 and +1, with 0 for the others.

    Asking for more only adds to the end.
    """
    used = min(used, classes)
    count = min(count, distinct_splits(classes, used))
    labels = np.repeat(np.array([1, -1, 0], np.int8), [used // 2, used - used // 2, classes - used])
    rng = Stream.SPLITS.rng(seed)
    found: dict[bytes, np.ndarray] = {}
    while len(found) < count:
        split = rng.permutation(labels)
        found.setdefault(min(split.tobytes(), (-split).tobytes()), split)
    return np.stack(list(found.values()))
