"""The part of a picture that shows the thing."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Real
from PIL import Image

from oneshot_jax.runtime.errors import OneshotError


class OutsidePicture(ValueError):
    """Whoever knows the picture's name adds it."""


class Box(NamedTuple):
    """In pixels of the upright picture at its full size. `right` and `bottom` are just outside."""

    left: int
    top: int
    right: int
    bottom: int

    def __str__(self) -> str:
        return ",".join(map(str, self))

    @property
    def size(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top

    def crop(self, image: Image.Image, whole: tuple[int, int]) -> Image.Image:
        """`image` is the upright picture, whose full size is `whole`, at that size or smaller."""
        if min(self) < 0 or self.right > whole[0] or self.bottom > whole[1]:
            raise OutsidePicture(
                f"the box {self} reaches outside the upright picture, of {whole[0]} x {whole[1]} pixels"
            )
        x, y = image.width / whole[0], image.height / whole[1]
        corners = self.left * x, self.top * y, math.ceil(self.right * x), math.ceil(self.bottom * y)
        return image.crop(corners)


def as_box(numbers: str | Iterable[Any], owner: str) -> Box:
    """From four numbers, or text with commas between them. `owner` says, in a message, whose box it is."""
    try:
        sides = [float(side) for side in (numbers.split(",") if isinstance(numbers, str) else numbers)]
        box = Box(*map(round, sides))
    except TypeError, ValueError, OverflowError:
        raise OneshotError(f"{owner}: a box is four numbers (left, top, right, bottom), not {numbers}.") from None
    if max(sides) <= 1 and min(box.size) >= 0 and any(sides):
        raise OneshotError(f"{owner}: a box is in pixels, not in fractions of the picture.")
    if min(box.size) <= 0:
        fault = "reversed" if min(box.size) < 0 else "empty"
        raise OneshotError(f"{owner}: the box {box} is {fault}. Its numbers are left, top, right and bottom.")
    return box


def overlaps(
    first: Real[np.ndarray, "first 4"], second: Real[np.ndarray, "second 4"]
) -> Float[np.ndarray, "first second"]:
    """Intersection over union."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(0).prod(-1)
    own, other = ((boxes[:, 2:] - boxes[:, :2]).prod(-1) for boxes in (first, second))
    return shared / (own[:, None] + other - shared)
