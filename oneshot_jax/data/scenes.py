"""A data set of boxes, seen as whole pictures in which things are to be found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from oneshot_jax.data.boxes import overlaps
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture
from oneshot_jax.runtime.errors import OneshotError

HIT = 0.5
"""The overlap at which a box counts as found."""


@dataclass(frozen=True, eq=False)
class Scenes:
    """Every instance of a label is taken to have its row. Its arrays run over those rows."""

    dataset: Dataset
    least_size: float = 0.1
    """Of the picture's width. Finding a box with no side so long is neither right nor wrong."""

    def __post_init__(self) -> None:
        for picture in self.dataset.pictures:
            if not picture.box:
                raise OneshotError(
                    f"{picture.listed_at or picture.name} has no box. Fitting or testing how things are found "
                    "takes a CSV file with the columns path, label, left, top, right and bottom."
                )

    @cached_property
    def _numbers(self) -> dict[bytes, Picture]:
        return {one.file_digest: one.whole() for one in [*self.dataset.pictures, *self.dataset.background]}

    @property
    def pictures(self) -> list[Picture]:
        return list(self._numbers.values())

    @cached_property
    def scene(self) -> Int[np.ndarray, " rows"]:
        numbers = {digest: number for number, digest in enumerate(self._numbers)}
        return np.array([numbers[picture.file_digest] for picture in self.dataset.pictures])

    @cached_property
    def boxes(self) -> Float[np.ndarray, "rows 4"]:
        """In shares of the picture's sides."""
        return np.array([np.divide(picture.box, picture.size * 2) for picture in self.dataset.pictures])

    @cached_property
    def counts(self) -> Bool[np.ndarray, " rows"]:
        pictures: Any = self.dataset.pictures
        return np.array([max(one.box.size) >= self.least_size * one.size[0] for one in pictures])

    def examples(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """For each label that two pictures show, its largest box in each. People teach from clear pictures, so
        the larger half come first, in a random order."""
        found, areas = {}, (self.boxes[:, 2:] - self.boxes[:, :2]).prod(1)
        for label, rows in self.dataset.rows.items():
            rows = rows[np.argsort(-areas[rows], kind="stable")]
            rows = rows[self.counts[rows]]
            if len(rows := rows[np.sort(np.unique(self.scene[rows], return_index=True)[1])]) > 1:
                found[label] = np.concatenate([rng.permutation(half) for half in np.array_split(rows, 2)])
        return found

    def truth(self, label: str, scene: int) -> Int[np.ndarray, " instances"]:
        rows = self.dataset.rows[label]
        return rows[self.scene[rows] == scene]

    def hits(self, label: str, scene: int, boxes: Float[np.ndarray, "found 4"]) -> Int[np.ndarray, " found"]:
        """From the likeliest box down: 1 for the first on an instance, -1 on one that does not count, or 0."""
        hits = np.zeros(len(boxes), int)
        if len(rows := self.truth(label, scene)):
            shared, counts = overlaps(boxes, self.boxes[rows]), self.counts[rows]
            is_free = counts.copy()
            for number in np.flatnonzero(shared.max(1) >= HIT):
                if shared[number, best := (shared[number] * is_free).argmax()] >= HIT and is_free[best]:
                    hits[number], is_free[best] = 1, False
                elif (shared[number, ~counts] >= HIT).any():
                    hits[number] = -1
        return hits
