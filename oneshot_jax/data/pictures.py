"""One picture, wherever it lives."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from oneshot_jax.data import decoding, levels
from oneshot_jax.data.boxes import Box, OutsidePicture
from oneshot_jax.runtime.errors import OneshotError

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif"}
    | {".pgm", ".ppm", ".pbm", ".pnm", ".heic", ".heif", ".hif", ".mpo", ".npy"}
)


@dataclass(frozen=True, eq=False)
class Picture:
    """A file, an archive member, an array or a PIL image. Files are read only when asked."""

    name: str
    source: Callable[[], bytes] | np.ndarray | Image.Image
    edit: Callable[[Image.Image], Image.Image] | None = None
    """Applied after decoding. Its `repr` is part of the digest."""
    box: Box | None = None
    """`image` gives only this part. `whole` is the picture without it."""
    pixel_range: levels.PixelRange | None = None
    """As the user has stated it, for pixels of more than 8 bits."""
    listed_at: str = ""
    """The table and row that named it, for messages."""

    def edited(self, edit: Callable[[Image.Image], Image.Image]) -> Picture:
        return replace(self, edit=edit)

    def whole(self) -> Picture:
        return replace(self, box=None)

    @cached_property
    def file_digest(self) -> bytes:
        """Sixteen bytes that name the source, whatever is then done to it."""
        # Saved models hold these digests, so the suffix stays.
        return hashlib.sha256(self._guarded(self._content) + b"None").digest()[:16]

    @cached_property
    def digest(self) -> bytes:
        """Sixteen bytes that name what `image` gives."""
        if not any(steps := (self.edit, self.box, self.pixel_range)):
            return self.file_digest
        return hashlib.sha256(self.file_digest + repr(steps).encode()).digest()[:16]

    @cached_property
    def size(self) -> tuple[int, int]:
        """The width and height of the whole upright picture, in the pixels of boxes. `image` may be smaller."""
        return self._guarded(self._size)

    @property
    def is_vector(self) -> bool:
        return isinstance(self.source, np.ndarray) and self.source.ndim == 1

    def image(self) -> Image.Image:
        image = self._guarded(self._decode)
        return self.edit(image) if self.edit else image

    def array(self) -> np.ndarray:
        """The numbers as the user gave them, for signals that are not pictures."""
        if not self._is_array():
            raise OneshotError(f"{self.name}: these features take arrays or .npy files, not pictures.")
        if self.box:
            raise OneshotError(
                f"{self.listed_at or self.name}: a box needs a picture, and these features take arrays."
            )
        return self._guarded(self._numbers)

    def _is_array(self) -> bool:
        return isinstance(self.source, np.ndarray) or self.name.lower().endswith(".npy")

    def _content(self) -> bytes:
        if callable(self.source):
            return self.source()
        given = self.source
        if isinstance(given, Image.Image):
            given = decoding.from_image(given, None, self.pixel_range)
        numbers = np.asarray(given)
        return repr((numbers.shape, numbers.dtype.char)).encode() + numbers.tobytes()

    def _numbers(self) -> np.ndarray:
        source = self.source
        return levels.checked(
            np.lib.format.read_array(io.BytesIO(source())) if callable(source) else np.asarray(source)
        )

    def _size(self) -> tuple[int, int]:
        if self._is_array():
            height, width, *_ = levels.channels_last(self._numbers()).shape
            return width, height
        given = decoding.opened(self.source()) if callable(self.source) else self.source
        assert isinstance(given, Image.Image)
        return decoding.upright_size(given)

    def _decode(self) -> Image.Image:
        if self._is_array():
            return decoding.from_array(self._numbers(), self.box, self.pixel_range)
        if callable(self.source):
            return decoding.from_file(self.source(), self.name, self.box, self.pixel_range)
        assert isinstance(self.source, Image.Image)
        return decoding.from_image(self.source, self.box, self.pixel_range)

    def _guarded(self, read: Callable[[], Any]) -> Any:
        name = self.name if self.listed_at in ("", self.name) else f"{self.listed_at} ({self.name})"
        try:
            return read()
        except OneshotError:
            raise
        except OutsidePicture as error:
            raise OneshotError(f"{name}: {error}.") from None
        except UnidentifiedImageError:
            raise OneshotError(f"{name}: empty, or not a picture in a format that can be read.") from None
        except Image.DecompressionBombError as error:
            raise OneshotError(
                f"{name}: has more pixels than PIL.Image.MAX_IMAGE_PIXELS allows. "
                "Set that to None, as the command line does: our own limit then applies."
            ) from error
        except Exception as error:  # Decoders meet damage with errors of every type.
            raise OneshotError(
                f"{name}: cannot be read: {str(error).rstrip('.') or type(error).__name__}."
            ) from error


def square(image: Image.Image, size: int, mode: str) -> np.ndarray:
    """The whole picture squeezed to `size` x `size`, in Pillow's mode `L` or `RGB`."""
    image = image if image.mode == mode else image.convert(mode)
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))


def with_area(image: Image.Image, area: int) -> Image.Image:
    """The same proportions, with at most `area` pixels."""
    factor = (area / (image.width * image.height)) ** 0.5
    width, height = (min(max(int(side * factor), 1), area) for side in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC)


def within(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Shrunk to fit. Pillow's `thumbnail` takes a very thin picture to no width at all."""
    scale = min(size[0] / image.width, size[1] / image.height, 1)
    return image.resize((max(round(scale * image.width), 1), max(round(scale * image.height), 1)), reducing_gap=2)
