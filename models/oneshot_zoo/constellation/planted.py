"""Synthetic pictures with a constellation planted among clutter, for `region-arrays` features."""

import numpy as np

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture

CATEGORIES, PARTS, REGIONS, DIMENSIONS = 8, 3, 8, 2


def _clutter(rng: np.random.Generator) -> np.ndarray:
    return np.hstack(
        [
            rng.random((REGIONS, 2)),
            rng.uniform(0.06, 0.1, (REGIONS, 1)),
            rng.normal(size=(REGIONS, DIMENSIONS)),
        ]
    )


def generate(per_class: int | None) -> Dataset:
    """Parts stand far enough apart from left to right that noise never reorders them."""
    pictures, labels = [], []
    for category in range(CATEGORIES):
        rng = np.random.default_rng(category)
        layout = np.stack([np.cumsum(rng.uniform(2, 3, PARTS)), rng.uniform(-2, 2, PARTS)], 1)
        looks = rng.normal(size=(PARTS, DIMENSIONS)) * 1.3
        for number in range(per_class or 100):
            regions = _clutter(rng)
            offsets = layout - layout[0] + 0.15 * rng.normal(size=(PARTS, 2))
            regions[:PARTS, :2] = rng.uniform([0.05, 0.35], [0.4, 0.65]) + regions[0, 2] * offsets
            regions[:PARTS, 3:] = looks + 0.25 * rng.normal(size=looks.shape)
            labels.append(f"planted{category}")
            pictures.append(Picture(f"{labels[-1]}/{number}", rng.permutation(regions)))
    rng = np.random.default_rng(CATEGORIES)
    return Dataset(pictures, labels, [Picture(f"clutter/{number}", _clutter(rng)) for number in range(200)])
