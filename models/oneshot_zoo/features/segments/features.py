"""DINOv2's patch tokens, and the segments of a picture that may each be a thing."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from oneshot_jax.data.dataset import Dataset, evenly_spaced
from oneshot_jax.data.pictures import Picture
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import cache, trees
from oneshot_jax.runtime.devices import job_map
from oneshot_jax.runtime.files import cache_folder
from oneshot_jax.runtime.progress import track
from oneshot_jax.signals import Segments
from oneshot_zoo.common.grids import unit
from oneshot_zoo.features.segments import views
from oneshot_zoo.features.segments.colours import patch_colours
from oneshot_zoo.features.segments.merging import segments
from oneshot_zoo.features.vit.features import Pretrained

_PLACE_AXES = 8
_WHITENING = 0.25  # A half would whiten fully, and the weakest axes are mostly noise.


class Basis(NamedTuple):
    checksums: np.ndarray
    mean: Float[np.ndarray, " width"]
    axes: Float[np.ndarray, "width dimensions"]


class _Prepared(NamedTuple):
    pixels: UInt8[np.ndarray, "size size 3"]
    boxes: Float[np.ndarray, "4 4"]
    """Zeros without a box."""
    stretch: Float[np.ndarray, ""]


def _basis(tokens: Float[np.ndarray, "pictures patches width"], dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """The main axes of the tokens, less those that say where in the picture a patch is."""
    mean, width = tokens.mean((0, 1)), tokens.shape[-1]
    place = np.linalg.svd(tokens.mean(0) - mean, full_matrices=False)[2][: min(_PLACE_AXES, width // 4)]
    placeless, centred = np.eye(width) - place.T @ place, (tokens - mean).reshape(-1, width)
    variances, axes = np.linalg.eigh(placeless @ (centred.T @ centred) @ placeless)
    scaled = axes * (variances / variances[-1]).clip(1e-4) ** -_WHITENING
    return mean, (placeless @ scaled[:, ::-1][:, : min(dimensions, width - len(place))]).astype(np.float32)


class Dinov2Segments(Pretrained):
    """DINOv2's patches, joined into nested segments. A box is seen at four sizes, with what is round it."""

    state_type: ClassVar[Any] = Basis
    signal_type: ClassVar[Any] = Segments
    batch: ClassVar[int] = 1

    size: int = setting(
        392, "Side of the square that the network sees: a multiple of 28.", ge=84, le=1036, multiple_of=28
    )
    dimensions: int = setting(160, "Numbers kept of each token.", ge=2)
    tints: int = setting(5, "Bins from green to red, and from blue to yellow, in a patch's colours.", ge=2, le=8)
    segments: int = setting(352, "Segments kept of each picture, at most.", ge=4)
    sample: int = setting(96, "Known pictures from which the tokens' main axes are found.", ge=1)

    def _squeezed(self, picture: Picture) -> np.ndarray:
        return np.asarray(picture.image().convert("RGB").resize((self.size, self.size), Image.Resampling.BICUBIC))

    def fit(self, known: Dataset, seed: int) -> Basis:
        network = self.network(checksums := super().fit(known, seed))
        pictures = list({picture.file_digest: picture for picture in [*known.pictures, *known.background]}.values())
        chosen = [pictures[row].whole() for row in evenly_spaced(np.arange(len(pictures)), self.sample)]

        def sampled() -> Basis:
            tokens = job_map(lambda one: np.asarray(network(self._squeezed(one)[None], True).patches), chosen)
            sample = np.concatenate(list(track(tokens, "Sampling", len(chosen))))
            return Basis(checksums, *_basis(sample, self.dimensions))

        # The sample is most of a fit's time once its features are cached, so the result is kept too.
        key = trees.digest(self.fingerprint(), checksums, *(one.digest for one in chosen))
        return cache.kept(cache_folder("features") / key, Basis, sampled)

    def prepare(self, picture: Picture) -> _Prepared:
        if picture.box:
            return _Prepared(*views.views(picture, self.size), np.zeros(()))
        return _Prepared(
            self._squeezed(picture), np.zeros((4, 4)), np.array(math.log(picture.size[0] / picture.size[1]))
        )

    def _tokens(self, state: Basis, pixels: np.ndarray, is_boxed: bool) -> tuple[np.ndarray, np.ndarray]:
        """And the attention that the class token pays to each."""
        network = self.model_copy(update={"size": self.size // 2 if is_boxed else self.size}).network(
            state.checksums
        )
        output: Any = trees.to_host(
            network(views.quarters(pixels) if is_boxed else pixels[None], with_patches=True)
        )
        if not is_boxed:
            return output.patches[0], output.attention[0]
        half = math.isqrt(output.patches.shape[1])
        return views.tiled(output.patches.reshape(4, half, half, -1)).reshape(4 * half**2, -1), np.zeros(
            4 * half**2
        )

    def _signals(self, state: Basis, prepared: _Prepared) -> Segments:
        tokens, attention = self._tokens(state, prepared.pixels, is_boxed := bool(prepared.boxes.any()))
        centred, side = tokens - state.mean, math.isqrt(len(tokens))
        reduced = unit(centred @ state.axes)
        # Place stays in the tokens that are joined, and helps to part things that touch.
        found = (
            views.boxed_segments(reduced, prepared.boxes * side, side)
            if is_boxed
            else segments(unit(centred), self.segments)
        )
        members, box, persistence = (
            np.pad(own, [(0, self.segments - len(own))] + [(0, 0)] * (own.ndim - 1)) for own in found
        )
        return Segments(
            reduced.astype(np.float16),
            patch_colours(prepared.pixels, side, self.tints),
            attention.astype(np.float32),
            np.packbits(members, axis=-1),
            box.astype(np.float32),
            persistence.astype(np.float32),
            np.asarray(prepared.stretch, np.float32),
            np.asarray(is_boxed),
        )

    def extractor(self, state: Basis) -> Callable[[_Prepared], Segments]:
        return lambda batch: trees.stack(
            [self._signals(state, trees.take(batch, row)) for row in range(trees.length(batch))]
        )
