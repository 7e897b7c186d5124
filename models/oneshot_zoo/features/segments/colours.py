"""A histogram of each patch's colours, which the network was trained to ignore."""

import numpy as np
from jaxtyping import UInt8
from PIL import Image

_SAMPLES = 4  # Along each side of a patch.
_BRIGHTNESSES = np.linspace(0.1, 0.9, 3, dtype=np.float32)


def _votes(values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (1 - abs(values.clip(centres[0], centres[-1])[..., None] - centres) / (centres[1] - centres[0])).clip(0)


def patch_colours(
    pixels: UInt8[np.ndarray, "size size 3"], side: int, tints: int
) -> UInt8[np.ndarray, "patches bins"]:
    """Each sums to about 255."""
    small = (
        np.asarray(Image.fromarray(pixels).resize((side * _SAMPLES,) * 2, Image.Resampling.BOX), np.float32) / 255
    )
    red, green, blue = (
        small.reshape(side, _SAMPLES, side, _SAMPLES, 3).transpose(4, 0, 2, 1, 3).reshape(3, side**2, -1)
    )
    brightness = (red + green + blue) / 3
    redness, yellowness = (
        _votes(np.tanh(1.5 * opposed / (brightness + 0.25)), np.linspace(-1, 1, tints, dtype=np.float32))
        for opposed in (red - green, (red + green) / 2 - blue)
    )
    hues = (redness[..., None] * yellowness[..., None, :]).reshape(*red.shape, -1)
    return (
        np.rint(_votes(brightness, _BRIGHTNESSES).mT @ hues * (255 / _SAMPLES**2))
        .astype(np.uint8)
        .reshape(side**2, -1)
    )
