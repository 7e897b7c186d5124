"""Edge rectangles together with histograms of texture and colour."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Int
from PIL import Image

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture, square
from oneshot_jax.fitting.extraction import read_some
from oneshot_jax.model import Features
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.runtime.devices import side_by_side
from oneshot_zoo.features.edges.rectangles import Rectangles, any_edge, draw_rectangles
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


def _measured(rectangles: Rectangles, batch: Prepared, in_colour: bool) -> list[np.ndarray]:
    """Edges, textures and perhaps colours."""
    jobs = [
        lambda: any_edge(rectangles, batch.small),
        lambda: textures_of_each(batch.grey),
        lambda: colours_of_each(batch.colours),
    ]
    return side_by_side(*jobs[: 2 + in_colour])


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
        some = trees.stack(read_some(self.prepare, known.pictures, self.batch))
        rectangles, in_colour = draw_rectangles(self.size, self.edges, seed), have_colour(some.colours)
        # The edges are not needed yet, but their kernel compiles while a core is free.
        _, textures, *colours = in_batches(lambda batch: _measured(rectangles, batch, in_colour), some, self.batch)
        bins = colour_bins(colours[0], self.colours) if in_colour else np.zeros(0, np.int32)
        return State(rectangles, varied_bins(textures, self.textures), bins)

    def extractor(self, state: State) -> Callable[[Prepared], np.ndarray]:
        def extract(batch: Prepared) -> np.ndarray:
            packed, textures, *colours = _measured(state.rectangles, batch, len(state.colours) > 0)
            edges = np.float32(_EDGE_WEIGHT) * np.unpackbits(packed, 1, self.edges, bitorder="little")
            blocks = [edges, textures[:, state.textures], *(_COLOUR_WEIGHT * c[:, state.colours] for c in colours)]
            # Half precision is ample here, and halves the memory of a large set.
            return np.hstack(blocks, dtype=np.float16)

        return extract
