"""Making a picture square."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageOps

from oneshot_jax.data.pictures import square
from oneshot_zoo.features.vit.checkpoints import IMAGENET_MEAN

_KEPT_BY_CROP = 224 / 256


def _cropped(image: Image.Image, size: int) -> np.ndarray:
    """DINOv2's own: resize the shorter side and keep the centre. What would be cut away is never resampled."""
    whole = np.array(image.size) * round(size / _KEPT_BY_CROP) // min(image.size)
    corner, scale = (whole - size) // 2, image.size / whole
    (left, top), (right, bottom) = corner * scale, (corner + size) * scale
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, (left, top, right, bottom)))


def _padded(image: Image.Image, size: int) -> np.ndarray:
    width, height = (max(round(side * size / max(image.size)), 1) for side in image.size)
    neutral = tuple(round(255 * float(mean)) for mean in IMAGENET_MEAN)
    fitted = image.resize((width, height), Image.Resampling.BICUBIC)
    return np.asarray(ImageOps.pad(fitted, (size, size), color=neutral))


_FRAMINGS: dict[str, Callable[[Image.Image, int], np.ndarray]] = {
    "squeeze": lambda image, size: square(image, size, "RGB"),
    "crop": _cropped,
    "pad": _padded,
}


def framed(image: Image.Image, size: int, framing: str) -> np.ndarray:
    return _FRAMINGS[framing](image if image.mode == "RGB" else image.convert("RGB"), size)
