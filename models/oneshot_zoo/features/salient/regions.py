"""Salient regions with descriptors of their appearance (the constellation paper's section 3.1)."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from PIL import Image
from pydantic import model_validator

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.gradients import orientation_histograms
from oneshot_jax.data.pictures import Picture, square
from oneshot_jax.fitting.extraction import read_some
from oneshot_jax.model import Features
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.devices import side_by_side
from oneshot_jax.runtime.executables import cached_on_disk
from oneshot_jax.runtime.kernels import kernel
from oneshot_jax.signals import Regions
from oneshot_zoo.features.salient import grid, kadir_brady, whole_picture
from oneshot_zoo.features.salient.whole_picture import Vocabulary


class Prepared(NamedTuple):
    """Tall pictures are transposed, so that one canvas holds them all."""

    runs: np.ndarray | None
    canvas: np.ndarray
    size: np.ndarray
    transposed: np.ndarray
    whole: np.ndarray | None


def _crops(picture: Prepared, centres: Array, half_sides: Array, side: int) -> Float[Array, "regions side side"]:
    """Antialiased square crops, upright. Beyond the picture its edge continues."""

    def weights(axis: int) -> Float[Array, "regions side pixels"]:
        pixels, step = jnp.arange(picture.canvas.shape[1 - axis]), (2 * half_sides / side)[:, None]
        wanted = jnp.clip(
            centres[:, axis, None] + step * (jnp.arange(side) - (side - 1) / 2), 0, picture.size[axis] - 1
        )
        tent = jnp.maximum(jnp.maximum(step, 1)[..., None] - jnp.abs(wanted[..., None] - pixels), 0) * (
            pixels < picture.size[axis]
        )
        return tent * (1 / tent.sum(-1, keepdims=True))

    rows = weights(1).reshape(len(centres) * side, -1) @ (picture.canvas / 255)
    crops = rows.reshape(len(centres), side, -1) @ weights(0).mT
    return jnp.where(picture.transposed, crops.mT, crops)


def _gradients(patch: Float[Array, "18 18"]) -> Float[Array, " 128"]:
    histograms = orientation_histograms(patch, 4, 8, True).ravel()
    return jnp.sqrt(histograms / (histograms.sum() + 1e-2))


def _standardised(patch: Float[Array, "11 11"]) -> Float[Array, " 121"]:
    return ((patch - patch.mean()) / (patch.std() + 0.02)).ravel()


_DESCRIPTORS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "gradients": (18, _gradients),
    "pixels": (11, _standardised),
    "raw": (11, jnp.ravel),
}


def _described(picture: Any, features: "SalientRegions") -> tuple[Array, ...]:
    """Centres, radii, which are present, and descriptors as they are and mirrored."""
    if features.detector == "grid":
        centres, radii, histograms, present = grid.describe(
            picture.canvas, picture.size, (features.smallest, features.largest), features.context, features.regions
        )
        if features.descriptor == "gradients":
            # There are many, and half precision halves the memory of a fit.
            upright = jnp.where(picture.transposed, grid.transposed(histograms), histograms).astype(jnp.float16)
            return centres, radii, present, *(v.reshape(len(radii), -1) for v in (upright, grid.mirrored(upright)))
    else:
        centres, radii, present = kadir_brady.detect(
            picture.runs, picture.size, features.layout, features.regions, features.spacing, features.inside
        )
    side, describe = _DESCRIPTORS[features.descriptor]
    crops = _crops(picture, centres, features.context * radii, side)
    return centres, radii, present, jax.vmap(describe)(crops), jax.vmap(describe)(crops[..., ::-1])


@cached_on_disk
@kernel
def _extract(pictures: Prepared, *, features: "SalientRegions") -> Regions:
    def one(picture: Any) -> Regions:
        centres, radii, present, plain, flipped = _described(picture, features)
        unit = jnp.sqrt(picture.size.prod())
        position, extent = (
            jnp.where(picture.transposed, a[..., ::-1], a) / unit for a in (centres + 0.5, picture.size)
        )
        return Regions._make(
            [position, radii / unit, plain, present, extent, None, flipped if features.mirrored else None, None]
        )

    return jax.lax.map(one, pictures)


class SalientRegions(Features):
    """Regions of the grey picture, each with a descriptor: Kadir and Brady's, or those of a grid."""

    state_type: ClassVar[Any] = Vocabulary | None
    signal_type: ClassVar[Any] = Regions
    batch: ClassVar[int] = 8
    costly: ClassVar[bool] = True

    detector: Literal["kadir-brady", "grid"] = setting(
        "kadir-brady", "The most salient, or evenly at three scales."
    )
    regions: int = setting(60, "Regions kept. A plain picture has fewer.", ge=1, le=1000)
    area: int = setting(192 * 128, "Pixels to which each picture is resized.", ge=32 * 32, le=512 * 512)
    zoom: float | None = setting(
        None, "Resize by this factor instead, up to `area`: size is then a cue.", gt=0, le=8
    )
    smallest: int = setting(10, "Least radius, in pixels.", ge=2)
    largest: int = setting(24, "Greatest radius.", ge=2, le=kadir_brady.LARGEST_RADIUS)
    spacing: float = setting(1.0, "A salient region suppresses those within this many of its radii.", gt=0, le=8)
    inside: bool = setting(False, "Drop salient regions that cross the picture's edge.")
    descriptor: Literal["gradients", "pixels", "raw"] = setting(
        "gradients", "Histograms, or 11 x 11 patches: standardised ('pixels') or as in the paper ('raw')."
    )
    context: float = setting(2.0, "A descriptor reaches this many radii from the centre.", gt=0)
    whole: bool = setting(False, "Describe the whole picture too, with a vocabulary learned from the known ones.")
    words: int = setting(32, "In that vocabulary.", ge=1, le=512)
    foreground: bool = setting(False, "Centre the whole's description on what differs from the picture's border.")
    mirrored: bool = setting(False, "Describe the mirror image too.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.smallest > self.largest:
            raise ValueError("smallest must not exceed largest")
        return self

    @property
    def layout(self) -> kadir_brady.Layout:
        return kadir_brady.Layout(self.area, self.smallest, self.largest)

    def prepare(self, picture: Picture) -> Prepared:
        original = picture.image()
        image = original.convert("L")
        transposed = image.height > image.width
        wide = image.transpose(Image.Transpose.TRANSPOSE) if transposed else image
        area = min(math.ceil(wide.width * wide.height * self.zoom**2), self.area) if self.zoom else self.area
        width = int(math.sqrt(area * min(wide.width / wide.height, kadir_brady.MOST_ELONGATED)) + 0.5)
        size = width, min(max(area // width, 1), self.layout.canvas[0])
        grey = np.asarray(wide.resize(size, Image.Resampling.BICUBIC))
        canvas = np.pad(grey, [(0, spare) for spare in np.subtract(self.layout.canvas, grey.shape)], "edge")
        runs = None if self.detector == "grid" else kadir_brady.flatten(grey, self.layout)
        whole = square(original, whole_picture.SIDE, "RGB") if self.whole else None
        return Prepared(runs, canvas, np.array(size, np.int32), np.array(transposed), whole)

    def fit(self, known: Dataset, seed: int) -> Vocabulary | None:
        if not self.whole:
            return None
        sample = trees.stack(read_some(self.prepare, known.pictures, whole_picture.PICTURES_FOR_VOCABULARY))
        return whole_picture.fit_vocabulary(sample.whole, self.words, self.foreground, self.batch, seed)

    def extractor(self, state: Vocabulary | None) -> Callable[[Prepared], Regions]:
        def described(pixels: Any) -> dict[str, np.ndarray]:
            views = {"whole": pixels, "mirrored_whole": pixels[:, :, ::-1]} if self.mirrored else {"whole": pixels}
            return {
                name: np.hstack(whole_picture.describe(state, view, foreground=self.foreground))
                for name, view in views.items()
            }

        def extract(pictures: Prepared) -> Regions:
            regions, wholes = side_by_side(
                lambda: _extract(pictures._replace(whole=None), features=self),
                lambda: described(pictures.whole) if self.whole else {},
            )
            return regions._replace(**wholes)

        return extract
