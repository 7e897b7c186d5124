"""Salient regions with descriptors of their appearance (the constellation paper's section 3.1)."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from PIL import Image
from pydantic import model_validator

from oneshot_jax.data.pictures import Picture, square
from oneshot_jax.gradients import locally_normalised, orientation_histograms
from oneshot_jax.model import Features
from oneshot_jax.parallel import kernel
from oneshot_jax.plugin import setting
from oneshot_jax.signals import Regions
from oneshot_zoo.features import kadir_brady

_WHOLE_SIDE = 96


class Prepared(NamedTuple):
    """Tall pictures are transposed, so that one canvas holds them all."""

    runs: np.ndarray
    canvas: np.ndarray
    size: np.ndarray
    transposed: np.ndarray
    whole: np.ndarray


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


def _whole(grey: UInt8[Array, "side side"]) -> Float[Array, " whole"]:
    """Gradient histograms on grids of 8, 4 and 2 cells a side, signed and unsigned."""
    levels, image = [], grey / 255
    for cells in (8, 4, 2):
        signed = orientation_histograms(jnp.pad(image, 1, mode="edge"), cells, 16, True)
        unsigned = signed[..., :8] + signed[..., 8:]
        levels += [
            jnp.sqrt(locally_normalised(histograms)).ravel() * (8 / cells) ** 0.5
            for histograms in (signed, unsigned)
        ]
    return jnp.concatenate(levels)


@kernel
def _extract(pictures: Prepared, *, settings: "SalientRegions") -> Regions:
    def one(picture: Any) -> Regions:
        centres, radii, found = kadir_brady.detect(picture.runs, picture.size, settings.layout, settings.regions)
        side, describe = (11, _standardised) if settings.descriptor == "pixels" else (18, _gradients)
        crops = _crops(picture, centres, settings.context * radii, side)
        unit = jnp.sqrt(picture.size.prod())
        position, extent = (
            jnp.where(picture.transposed, a[..., ::-1], a) / unit for a in (centres + 0.5, picture.size)
        )
        fields: list[Any] = [
            position,
            radii / unit,
            jax.vmap(describe)(crops),
            found,
            extent,
            _whole(picture.whole),
        ]
        if settings.mirrored:
            fields += [jax.vmap(describe)(crops[..., ::-1]), _whole(picture.whole[:, ::-1])]
        return Regions(*fields)

    return jax.lax.map(one, pictures)


class SalientRegions(Features):
    """Kadir and Brady's regions in the grey picture, each with a descriptor."""

    signal_type: ClassVar[Any] = Regions
    batch: ClassVar[int] = 8
    costly: ClassVar[bool] = True

    regions: int = setting(60, "The most salient regions kept. A plain picture has fewer.", ge=1, le=1000)
    area: int = setting(192 * 128, "Pixels to which each picture is resized.", ge=32 * 32, le=512 * 512)
    smallest: int = setting(10, "Least radius, in pixels.", ge=2)
    largest: int = setting(24, "Greatest radius.", ge=2, le=kadir_brady.LARGEST_RADIUS)
    descriptor: Literal["gradients", "pixels"] = setting("gradients", "Histograms, or the paper's 11 x 11 patches.")
    context: float = setting(2.0, "A descriptor reaches this many radii from the centre.", gt=0)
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
        image = picture.image().convert("L")
        transposed = image.height > image.width
        wide = image.transpose(Image.Transpose.TRANSPOSE) if transposed else image
        width = int(math.sqrt(self.area * min(wide.width / wide.height, kadir_brady.MOST_ELONGATED)) + 0.5)
        size = width, min(self.area // width, self.layout.canvas[0])
        grey, canvas = (
            np.asarray(wide.resize(size, Image.Resampling.BICUBIC)),
            np.zeros(self.layout.canvas, np.uint8),
        )
        canvas[: size[1], : size[0]] = grey
        runs, whole = kadir_brady.flatten(grey, self.layout), square(image, _WHOLE_SIDE, "L")
        return Prepared(runs, canvas, np.array(size, np.int32), np.array(transposed), whole)

    def extractor(self, state: None) -> Callable[[Prepared], Regions]:
        return functools.partial(_extract, settings=self)
