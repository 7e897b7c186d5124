"""One picture, wherever it lives, and its decoding to upright 8-bit grey or RGB."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from oneshot_jax import limits
from oneshot_jax.errors import OneshotError

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif"}
    | {".pgm", ".ppm", ".pbm", ".pnm", ".heic", ".heif", ".npy"}
)
# No feature looks at more pixels than this a side, so larger photos are shrunk as they are decoded.
_ENOUGH = 1024
_DECODING_ERRORS = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, eq=False)
class Picture:
    """A file, an archive member, an array or a PIL image. Files are read only when asked."""

    name: str
    source: Callable[[], bytes] | np.ndarray | Image.Image
    edit: Callable[[Image.Image], Image.Image] | None = None
    """Applied after decoding. Its `repr` is part of the digest."""

    def edited(self, edit: Callable[[Image.Image], Image.Image]) -> "Picture":
        return replace(self, edit=edit)

    @cached_property
    def digest(self) -> bytes:
        """Sixteen bytes that name the content."""
        content = self._guarded(self._content)
        return hashlib.sha256(content + repr(self.edit).encode()).digest()[:16]

    def image(self) -> Image.Image:
        image = self._guarded(self._decode)
        return self.edit(image) if self.edit else image

    def array(self) -> np.ndarray:
        """The numbers as the user gave them, for signals that are not pictures."""
        if not self._is_array():
            raise OneshotError(f"{self.name}: these features take arrays or .npy files, not pictures.")
        return self._guarded(self._numbers)

    def _is_array(self) -> bool:
        return isinstance(self.source, np.ndarray) or self.name.lower().endswith(".npy")

    def _content(self) -> bytes:
        if callable(self.source):
            return self.source()
        numbers = self.source if isinstance(self.source, np.ndarray) else np.asarray(self._decode())
        return repr((numbers.shape, numbers.dtype.char)).encode() + numbers.tobytes()

    def _numbers(self) -> np.ndarray:
        numbers = np.load(io.BytesIO(self.source())) if callable(self.source) else np.asarray(self.source)
        if numbers.dtype.kind not in "buif" or not numbers.size:
            raise ValueError("it holds no numbers")
        if numbers.dtype.kind == "f" and not np.isfinite(numbers).all():
            raise ValueError("it holds NaN or infinity")
        return numbers

    def _decode(self) -> Image.Image:
        if self._is_array():
            return _flattened(_from_array(self._numbers()))
        image = _open(self.source(), self.name) if callable(self.source) else self.source
        assert isinstance(image, Image.Image)
        image = _flattened(ImageOps.exif_transpose(image))
        return image.reduce(factor) if (factor := min(image.size) // _ENOUGH) > 1 else image

    def _guarded(self, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except UnidentifiedImageError:
            raise OneshotError(f"{self.name}: empty, or not a picture.") from None
        except Image.DecompressionBombError as error:
            raise OneshotError(f"{self.name}: has more pixels than PIL.Image.MAX_IMAGE_PIXELS allows.") from error
        except _DECODING_ERRORS as error:
            raise OneshotError(f"{self.name}: cannot be read ({error}).") from error


def _open(content: bytes, name: str) -> Image.Image:
    if content[4:8] == b"ftyp":
        import pillow_heif

        pillow_heif.register_heif_opener()
    image = Image.open(io.BytesIO(content))
    limits.PIXELS.check(image.width * image.height, name)
    image.draft(None, (_ENOUGH, _ENOUGH))
    return image


def _from_array(numbers: np.ndarray) -> Image.Image:
    if numbers.ndim == 3 and numbers.shape[2] == 1:
        numbers = numbers[..., 0]
    if numbers.ndim != 2 and not (numbers.ndim == 3 and numbers.shape[2] <= 4):
        raise ValueError(
            f"a picture is height x width, with up to 4 channels last, not {numbers.shape}; "
            "for other signals set features.kind to 'vectors'"
        )
    if numbers.dtype != np.uint8:
        if numbers.dtype.kind == "u" and numbers.itemsize == 2:
            numbers = numbers / 257
        elif numbers.dtype.kind in "bf" and numbers.max() < 1.5 and numbers.min() > -0.2:
            numbers = numbers.clip(0, 1) * 255.0  # Resampling overshoots a little.
        numbers = np.rint(numbers)
        if numbers.min() < 0 or numbers.max() > 255:
            raise ValueError("pixel values must lie in 0..1 or 0..255")
    return Image.fromarray(numbers.astype(np.uint8, copy=False))


def _flattened(image: Image.Image) -> Image.Image:
    if image.mode == "F" or (image.mode == "I" and np.asarray(image).max() <= 255):
        return _from_array(np.asarray(image))
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit values to white.
        return _from_array(np.asarray(image).clip(0, 65535).astype(np.uint16))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def square(image: Image.Image, size: int, mode: str) -> np.ndarray:
    """The whole picture squeezed to `size` x `size`, in Pillow's mode `L` or `RGB`."""
    image = image if image.mode == mode else image.convert(mode)
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))


def with_area(image: Image.Image, area: int) -> Image.Image:
    """The same proportions, with at most `area` pixels."""
    factor = (area / (image.width * image.height)) ** 0.5
    width, height = (min(max(int(side * factor), 1), area) for side in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC)
