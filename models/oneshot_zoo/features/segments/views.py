"""A boxed example at four sizes, since a thing's patches change with the number of them that it covers."""

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from oneshot_jax.data.pictures import Picture
from oneshot_zoo.common.grids import affinities, covers, nearness
from oneshot_zoo.features.segments.merging import Merged

_SHARES = (0.29, 0.43, 0.6, 0.86)  # Of a view's side, that the box's mean side takes up.
_LONGEST = 0.93
_NEUTRAL = (124, 116, 104)
_KEPT = 0.25  # Of the weight of the patch that most surely shows the thing.


def quarters(grid: np.ndarray) -> np.ndarray:
    half = len(grid) // 2
    return grid.reshape(2, half, 2, half, -1).swapaxes(1, 2).reshape(4, half, half, -1)


def tiled(views: np.ndarray) -> np.ndarray:
    """The inverse of `quarters`."""
    half = views.shape[1]
    return views.reshape(2, 2, half, half, -1).swapaxes(1, 2).reshape(2 * half, 2 * half, -1)


def _window(image: Image.Image, corner: np.ndarray, extent: float, side: int) -> np.ndarray:
    start, end = np.maximum(corner, 0), np.minimum(corner + extent, image.size)
    size, place = (np.rint(length * side / extent).astype(int) for length in (end - start, start - corner))
    window = Image.new("RGB", (side, side), _NEUTRAL)
    window.paste(image.resize(tuple(size.clip(1)), Image.Resampling.BICUBIC, (*start, *end)), tuple(place))
    return np.asarray(window)


def views(picture: Picture, size: int) -> tuple[UInt8[np.ndarray, "size size 3"], Float[np.ndarray, "4 4"]]:
    """Four windows round the box, tiled, and the box in each, in shares of the whole."""
    picture.image()  # Refuses a box that is not in the picture.
    image = picture.whole().image().convert("RGB")
    box = np.reshape(picture.box, (2, 2)) * np.divide(image.size, picture.size)
    centre, sides, windows, boxes = box.mean(0), box[1] - box[0], [], []
    for number, share in enumerate(_SHARES):
        extent = max(sides.prod() ** 0.5 / share, sides.max() / _LONGEST)
        windows.append(_window(image, corner := centre - extent / 2, extent, size // 2))
        boxes.append(((box - corner) / extent + [number % 2, number // 2]).ravel() / 2)
    return tiled(np.stack(windows)), np.array(boxes)


def boxed_segments(
    tokens: Float[np.ndarray, "patches width"], boxes: Float[np.ndarray, "4 4"], side: int
) -> Merged:
    """In each view, the patches of the box that are central, and more like its other patches than those outside."""
    inside = covers(boxes, side)
    weights = inside * nearness(boxes, side) * (affinities(tokens, 0.15) @ inside.sum(0)) ** 2
    return Merged(weights >= _KEPT * weights.max(1, keepdims=True), boxes, np.zeros(len(boxes)))
