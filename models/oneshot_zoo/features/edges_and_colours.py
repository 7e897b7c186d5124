"""Edge rectangles together with a colour histogram."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8
from PIL import Image

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture, square
from oneshot_jax.errors import OneshotError
from oneshot_jax.extraction import check_readable, read_all
from oneshot_jax.model import Features
from oneshot_jax.parallel import in_batches, kernel
from oneshot_jax.plugin import setting
from oneshot_zoo.features.edge_rectangles import Rectangles, any_edge, draw_rectangles

_COLOUR_SIDE = 64
_BINS = (10, 18, 18)  # Brightness, red against green, yellow against blue.
_PICTURES_LOOKED_AT = 256


class State(NamedTuple):
    rectangles: Rectangles
    bins: Int[np.ndarray, " bins"]
    """Those that vary among the known pictures. None at all if these are grey."""


@kernel
def _log_histograms(colours: UInt8[Array, "pictures side side 3"]) -> Float[Array, "pictures bins"]:
    red, green, blue = (colours[..., channel].reshape(len(colours), -1).astype(jnp.float32) for channel in range(3))
    total = red + green + blue
    # Near grey, where most pixels are, the bins are finest. The 60 quietens the hue of dark pixels.
    hues = (12 * (red - green) / (total + 60), 6 * (red + green - 2 * blue) / (total + 60))
    places = [
        jnp.sqrt(total / 766),
        *(0.5 + jnp.sign(hue) * jnp.log(abs(hue) + jnp.sqrt(hue**2 + 1)) / 6.4 for hue in hues),
    ]
    index = jnp.ravel_multi_index(
        [(p * n).astype(jnp.int32) for p, n in zip(places, _BINS, strict=True)], _BINS, mode="clip"
    )
    counts = jax.vmap(lambda one: jnp.zeros(np.prod(_BINS), jnp.float32).at[one].add(1))(index).reshape(-1, *_BINS)
    for axis, size in enumerate(_BINS, 1):
        blur = np.exp(-2.0 * np.subtract.outer(np.arange(size), np.arange(size)) ** 2).astype(np.float32)
        counts = jnp.moveaxis(jnp.tensordot(counts, blur / blur.sum(0).max(), (axis, 0)), -1, axis)
    return jnp.log1p(4 * counts.reshape(len(colours), -1))


class EdgesAndColours(Features):
    """Edge rectangles and, when the known pictures have colour, the logs of a colour histogram."""

    state_type: ClassVar[Any] = State

    size: int = setting(38, "Side to which pictures are squeezed for their edges.", ge=4, le=255)
    count: int = setting(2500, "Features in all. Colour takes up to two fifths.", ge=8, le=20_000)

    def prepare(self, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        image = picture.image()
        colours = image.resize((_COLOUR_SIDE, _COLOUR_SIDE), Image.Resampling.BOX).convert("RGB")
        return square(image, self.size, "L"), np.asarray(colours)

    def fit(self, known: Dataset, seed: int) -> State:
        try:
            sample = read_all(self.prepare, known.pictures[:: len(known.pictures) // _PICTURES_LOOKED_AT + 1])
        except OneshotError:
            check_readable(self, known.pictures)  # Names every broken file, not just those in the sample.
            raise
        colours, bins = np.stack([colours for _, colours in sample]), np.zeros(0, np.int32)
        if np.ptp(colours, axis=-1).mean() > 1:
            variation = np.exp(in_batches(_log_histograms, colours, self.batch) / 2).std(0)
            bins = np.sort(np.argsort(-variation, kind="stable")[: 2 * self.count // 5]).astype(np.int32)
        return State(draw_rectangles(self.size, self.count - len(bins), seed), bins)

    def extractor(self, state: State) -> Callable[[tuple[np.ndarray, np.ndarray]], np.ndarray]:
        def extract(batch: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            packed = np.asarray(any_edge(state.rectangles, batch[0]))
            edges = np.unpackbits(packed, axis=1, count=len(state.rectangles.corners), bitorder="little")
            colours = [np.asarray(_log_histograms(batch[1]))[:, state.bins]] if len(state.bins) else []
            # Half precision is ample here, and halves the memory of a large set.
            return np.hstack([0.7 * edges.astype(np.float32), *colours]).astype(np.float16)

        return extract
