"""One picture, wherever it lives, and its decoding to upright 8-bit grey or sRGB."""

import hashlib
import io
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError
lazy import pillow_heif

from oneshot_jax.runtime import limits
from oneshot_jax.runtime.errors import OneshotError

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif"}
    | {".pgm", ".ppm", ".pbm", ".pnm", ".heic", ".heif", ".hif", ".mpo", ".npy"}
)
# No feature looks at more pixels than this a side, so larger photos are shrunk as they are decoded.
_ENOUGH = 1024
# Pillow goes by content, and would hand PostScript in a file named .png to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
# ImageOps.exif_transpose also writes the other tags back, and fails on those that cameras mistype.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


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
        source = self.source
        return _checked(np.lib.format.read_array(io.BytesIO(source())) if callable(source) else np.asarray(source))

    def _decode(self) -> Image.Image:
        if self._is_array():
            return _flattened(_from_array(self._numbers()))
        given = _open(self.source(), self.name) if callable(self.source) else self.source
        assert isinstance(given, Image.Image)
        if getattr(given, "tile", None) and getattr(given, "fp", None) is None:
            raise ValueError("its file was closed before it was loaded")
        if 0 in given.size:
            raise ValueError("it has no pixels")
        given.load()  # Which turns a TIFF, and drops its tag.
        image = _flattened(given)
        if (turn := _UPRIGHT.get(_orientation(given))) is not None:
            image = image.transpose(turn)
        if (factor := min(image.size) // _ENOUGH) > 1:
            image = image.reduce(factor)
        image = _in_srgb(image, given.info.get("icc_profile"))
        image = image.copy() if image is given else image
        image.info = {}  # Or the turn and the profile would be applied again if this image came back.
        return image

    def _guarded(self, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except OneshotError:
            raise
        except UnidentifiedImageError:
            raise OneshotError(f"{self.name}: empty, or not a picture in a format that can be read.") from None
        except Image.DecompressionBombError as error:
            raise OneshotError(f"{self.name}: has more pixels than PIL.Image.MAX_IMAGE_PIXELS allows.") from error
        except Exception as error:  # Decoders meet damage with errors of every type.
            raise OneshotError(f"{self.name}: cannot be read ({str(error) or type(error).__name__}).") from error


def _open(content: bytes, name: str) -> Image.Image:
    if is_heif := content[4:8] == b"ftyp":
        pillow_heif.register_heif_opener()
    image = Image.open(io.BytesIO(content), formats=("AVIF", "HEIF") if is_heif else _FORMATS)
    limits.PIXELS.check(image.width * image.height, name)
    image.draft(None, (_ENOUGH, _ENOUGH))
    return image


def _orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except SyntaxError, ValueError, struct.error:
        return 1  # Viewers, too, show a picture with unreadable EXIF as it is stored.


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None  # Often left over from before a conversion to another mode. Viewers ignore it too.


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Phones save Display P3, whose numbers are duller than those of the same colours in sRGB."""
    mode = "L" if image.mode == "L" else "RGB"
    if profile and (transform := _transform(profile, image.mode)):
        image = transform.apply(image)
    return image if image.mode == mode else image.convert(mode)


def _checked(numbers: np.ndarray) -> np.ndarray:
    if numbers.dtype.kind not in "buif" or not numbers.size:
        raise ValueError("it holds no numbers")
    if numbers.dtype.kind == "f" and not np.isfinite(numbers).all():
        raise ValueError("it holds NaN or infinity")
    return numbers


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
        elif numbers.dtype.kind in "bif" and numbers.max() < 1.5 and numbers.min() > -0.2:
            numbers = numbers.clip(0, 1) * 255.0  # Resampling overshoots a little.
        numbers = np.rint(numbers)
        if numbers.min() < 0 or numbers.max() > 255:
            raise ValueError("pixel values must lie in 0..1 or 0..255")
    return Image.fromarray(numbers.astype(np.uint8, copy=False))


def _from_deep_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips to white, and heeds neither a TIFF's depth and polarity nor a PNG's key."""
    numbers, tags = np.asarray(image), getattr(image, "tag_v2", {})
    # Mode I has no scale of its own, except in a PGM.
    if image.mode == "I" and image.format != "PPM" and numbers.max() <= 255:
        return _from_array(numbers)
    white = 4095 if tags.get(ExifTags.Base.BitsPerSample) == (12,) else 65535
    if numbers.min() < 0 or numbers.max() > white:
        raise ValueError(f"pixel values must lie in 0..{white}")
    levels = np.rint(np.linspace(0, 255, white + 1)).astype(np.uint8)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:
        levels = levels[::-1]
    if "transparency" in image.info:
        levels[image.info["transparency"]] = 255
    return Image.fromarray(levels[numbers])


def _flattened(image: Image.Image) -> Image.Image:
    """Opaque and 8-bit: L, RGB or CMYK."""
    if image.mode == "F":
        return _from_array(_checked(np.asarray(image)))
    if image.mode.startswith("I"):
        return _from_deep_grey(image)
    if image.has_transparency_data:
        drawing = image if image.mode == "RGBA" else image.convert("RGBA")
        white = Image.new("RGB", image.size, "white")
        white.paste(drawing, mask=drawing)
        return white
    if image.mode in ("L", "RGB", "CMYK"):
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
