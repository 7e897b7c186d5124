"""From the colours that a file describes to sRGB. Phones save Display P3, whose numbers are duller."""

import io
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageCms

# The x and y of red, green and blue, by their code in ITU-T H.273. All have the white of D65.
_PRIMARIES = {
    1: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),  # sRGB
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}
_D65 = (0.3127, 0.3290)
_LINEAR, _PQ, _HLG = 8, 16, 18
_GAMMAS = {4: 2.2, 5: 2.8, _LINEAR: 1.0}
_PAPER_WHITE = 203  # In candelas a square metre. What is brighter in a picture of high dynamic range is clipped.


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None  # Often left over from before a conversion to another mode. Viewers ignore it too.


def _to_xyz(primaries: int) -> np.ndarray:
    *colours, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*_PRIMARIES[primaries], _D65))
    return np.transpose(colours) * np.linalg.solve(np.transpose(colours), white)


def _light(coded: np.ndarray, transfer: int) -> np.ndarray:
    """With white at 1. Viewers show the curves of video as sRGB's, and so does this."""
    if transfer in _GAMMAS:
        return coded ** _GAMMAS[transfer]
    if transfer == _PQ:
        power = coded ** (1 / 78.84375)
        return ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** 6.277395 * 10_000 / _PAPER_WHITE
    if transfer == _HLG:
        scene = np.where(coded > 0.5, (np.exp((coded - 0.55991073) / 0.17883277) + 0.28466892) / 12, coded**2 / 3)
        return scene**1.2 * 1000 / _PAPER_WHITE
    return np.where(coded > 0.04045, ((coded + 0.055) / 1.055) ** 2.4, coded / 12.92)


def _from_codes(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    primaries = primaries if primaries in _PRIMARIES else 1
    if primaries == 1 and transfer not in (*_GAMMAS, _PQ, _HLG):
        return image
    light = _light(np.linspace(0, 1, 256), transfer).astype(np.float32)[np.asarray(image.convert("RGB"))]
    light = (light @ np.linalg.solve(_to_xyz(1), _to_xyz(primaries)).T.astype(np.float32)).clip(0, 1)
    coded = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
    return Image.fromarray(np.rint(255 * coded).astype(np.uint8))


def in_srgb(image: Image.Image, info: Mapping[Any, Any]) -> Image.Image:
    """Grey or RGB, by the ICC profile or else the nclx codes in the `info` that the file was opened with."""
    mode = "L" if image.mode == "L" else "RGB"
    if (profile := info.get("icc_profile")) and (transform := _transform(profile, image.mode)):
        image = transform.apply(image)
    elif codes := info.get("nclx_profile"):
        image = _from_codes(image, codes["color_primaries"], codes["transfer_characteristics"])
    return image if image.mode == mode else image.convert(mode)
