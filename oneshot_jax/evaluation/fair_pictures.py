"""Taking away the cues of framing. On Caltech pictures, size alone beats the constellation paper."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from oneshot_jax.data.pictures import with_area

_AREA = 192 * 128
_FLAT = 4.0  # Grey levels of spread within which a border line is flat, allowing for JPEG noise.


def trimmed(image: Image.Image) -> Image.Image:
    grey = np.asarray(image.convert("L"), np.float32)
    rows, columns = (np.flatnonzero(grey.std(axis) > _FLAT).tolist() for axis in (1, 0))
    if min(len(rows), len(columns)) < 16:
        return image
    # Bars on two sides give the lines along the other two a spread, so those are measured again inside.
    inside = grey[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    if inside.shape == grey.shape:
        return image
    return trimmed(image.crop((columns[0], rows[0], columns[-1] + 1, rows[-1] + 1)))


@dataclass(frozen=True)
class Fair:
    """Trims flat borders, crops to an aspect ratio if one is given, and resizes to one area."""

    aspect: float | None = None

    def __call__(self, image: Image.Image) -> Image.Image:
        image = trimmed(image)
        if self.aspect:
            width = max(min(image.width, round(image.height * self.aspect)), 1)
            height = max(min(image.height, round(image.width / self.aspect)), 1)
            left, top = (image.width - width) // 2, (image.height - height) // 2
            image = image.crop((left, top, left + width, top + height))
        return with_area(image, _AREA)
