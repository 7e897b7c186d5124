"""Edge rectangles together with histograms of texture and colour."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Int
from PIL import Image

from oneshot_jax import trees
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture, square
from oneshot_jax.extraction import read_some
from oneshot_jax.model import Features
from oneshot_jax.parallel import in_batches
from oneshot_jax.plugin import setting
from oneshot_zoo.features.edge_rectangles import Rectangles, any_edge, draw_rectangles
from oneshot_zoo.features.histograms import colour_bins, colours_of_each, have_colour, textures_of_each, varied_bins

_SIDE = 64
_EDGE_WEIGHT, _COLOUR_WEIGHT = 0.5, 1.5


class Prepared(NamedTuple):
    small: np.ndarray
    grey: np.ndarray
    colours: np.ndarray


class State(NamedTuple):
    rectangles: Rectangles
    textures: Int[np.ndarray, " bins"]
    """The bins that vary most among the known pictures."""
    colours: Int[np.ndarray, " bins"]
    """The same. None at all if the known pictures are grey."""


class EdgesAndColours(Features):
    """Edge rectangles, texture histograms and, when the known pictures have colour, a colour histogram."""

    state_type: ClassVar[Any] = State

    size: int = setting(38, "Side to which pictures are squeezed for their edges.", ge=4, le=_SIDE)
    edges: int = setting(500, "Edge rectangles.", ge=1, le=20_000)
    textures: int = setting(1000, "Bins of the texture histograms that are kept.", ge=0)
    colours: int = setting(500, "Fine bins of the colour histogram that are kept.", ge=0)

    def prepare(self, picture: Picture) -> Prepared:
        image = picture.image()
        # A box keeps the fine texture of a large picture, but would turn a small one into steps.
        method = Image.Resampling.BOX if min(image.size) >= _SIDE else Image.Resampling.BILINEAR
        reduced = image.resize((_SIDE, _SIDE), method)
        return Prepared(square(reduced, self.size, "L"), square(reduced, _SIDE, "L"), square(reduced, _SIDE, "RGB"))

    def fit(self, known: Dataset, seed: int) -> State:
        some, colours = trees.stack(read_some(self.prepare, known.pictures, self.batch)), np.zeros(0, np.int32)
        if have_colour(some.colours):
            colours = colour_bins(in_batches(colours_of_each, some.colours, self.batch), self.colours)
        textures = varied_bins(in_batches(textures_of_each, some.grey, self.batch), self.textures)
        return State(draw_rectangles(self.size, self.edges, seed), textures, colours)

    def extractor(self, state: State) -> Callable[[Prepared], np.ndarray]:
        def extract(batch: Prepared) -> np.ndarray:
            edges = np.unpackbits(
                np.asarray(any_edge(state.rectangles, batch.small)), 1, self.edges, bitorder="little"
            )
            blocks = [np.float32(_EDGE_WEIGHT) * edges, np.asarray(textures_of_each(batch.grey))[:, state.textures]]
            if len(state.colours):
                blocks.append(_COLOUR_WEIGHT * np.asarray(colours_of_each(batch.colours))[:, state.colours])
            # Half precision is ample here, and halves the memory of a large set.
            return np.hstack(blocks, dtype=np.float16)

        return extract
