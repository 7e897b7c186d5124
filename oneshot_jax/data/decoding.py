"""From a file's bytes, a PIL image or an array to an upright picture of 8-bit grey or sRGB."""

import io
import struct
import sys

import numpy as np
from PIL import ExifTags, Image, ImageFile
lazy import pillow_heif

from oneshot_jax.data import levels
from oneshot_jax.data.boxes import Box
from oneshot_jax.data.colours import in_srgb
from oneshot_jax.data.levels import PixelRange
from oneshot_jax.runtime import limits

# No feature looks at more pixels than this a side, so larger photos are shrunk as they are decoded.
ENOUGH = 1024
# Pillow goes by content, and would hand PostScript in a file named .png to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_LARGEST_DECODED_WHOLE = 64 * 10**6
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
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def opened(content: bytes) -> ImageFile.ImageFile:
    """With only its header read."""
    if is_heif := content[4:8] == b"ftyp":
        pillow_heif.register_heif_opener()
    image = Image.open(io.BytesIO(content), formats=("AVIF", "HEIF") if is_heif else _FORMATS)
    if image.format == "AVIF" and (start := content.find(b"colrnclx", 0, 4096)) > 0:  # Pillow leaves these out.
        codes = struct.unpack_from(">HH", content, start + 8)
        image.info["nclx_profile"] = dict(zip(("color_primaries", "transfer_characteristics"), codes, strict=True))
    if image.format == "PPM" and image.tile[0][::3] == ("ppm", ("RGB", 65535)):
        image.tile = [image.tile[0]._replace(codec_name="raw", args="RGB;16B")]
    return image


def _orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except SyntaxError, ValueError, struct.error:
        return 1  # Viewers, too, show a picture with unreadable EXIF as it is stored.


def upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow turns a TIFF itself, and gives the turned size from the start.
    return image.size[::-1] if image.format != "TIFF" and _orientation(image) in (5, 6, 7, 8) else image.size


def _load(image: Image.Image) -> None:
    """And keep, in its `info`, what the file declares of its numbers and a copy of the image would lose."""
    if getattr(image, "tile", None) and getattr(image, "fp", None) is None:
        raise ValueError("its file was closed before it was loaded")
    if 0 in image.size:
        raise ValueError("it has no pixels")
    if image.mode.startswith("I"):
        if tags := getattr(image, "tag_v2", None):
            image.info["white"] = 4095 if tags.get(ExifTags.Base.BitsPerSample) == (12,) else None
            image.info["negative"] = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
        elif image.format == "PPM" and (tiles := getattr(image, "tile", None)):
            # Pillow stretches a PGM from its declared white to 65535.
            image.info["white"] = None if tiles[0].args[-1] in ("B", 65535) else 65535
    image.load()  # Which turns a TIFF, and drops its tag.


def snapshot(image: Image.Image) -> Image.Image:
    """A copy that decodes as the image does now."""
    _load(image)
    return image.copy()


def _as_image(numbers: np.ndarray, stated: PixelRange | None) -> Image.Image:
    return Image.fromarray(levels.eight_bits(levels.channels_last(levels.checked(numbers)), stated))


def _from_deep_grey(image: Image.Image, stated: PixelRange | None) -> Image.Image:
    """Pillow's own conversion clips to white, and heeds neither a TIFF's depth and polarity nor a PNG's key."""
    numbers = np.asarray(image)
    # Mode I has no scale of its own, except in a PGM.
    if image.mode == "I" and 0 <= numbers.min() <= numbers.max() <= 65535:
        numbers = numbers.astype(np.uint16) if numbers.max() > 255 or "white" in image.info else numbers
    pixels = levels.eight_bits(numbers, (0, white) if (white := image.info.get("white")) else stated)
    pixels = ~pixels if image.info.get("negative") else pixels
    if "transparency" in image.info:
        pixels[numbers == image.info["transparency"]] = 255
    return Image.fromarray(pixels)


def _flattened(image: Image.Image, stated: PixelRange | None) -> Image.Image:
    """Opaque and 8-bit: L, RGB or CMYK."""
    if image.mode == "F":
        return _as_image(np.asarray(image), stated)
    if image.mode.startswith("I"):
        return _from_deep_grey(image, stated)
    if image.has_transparency_data:
        drawing = image if image.mode == "RGBA" else image.convert("RGBA")
        white = Image.new("RGB", image.size, "white")
        white.paste(drawing, mask=drawing)
        return white
    if image.mode in ("L", "RGB", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def _raw_mode(arguments: str | tuple | None) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _in_16_bit_colour(content: bytes, stated: PixelRange | None) -> Image.Image:
    """Pillow keeps the high byte of each channel. Told the wrong byte order, it gives the low one."""
    high, low = opened(content), opened(content)
    for number, tile in enumerate(low.tile):
        mode = _raw_mode(tile.args)
        mode = mode[:-1] + _OTHER_BYTE_ORDER[mode[-1]]
        low.tile[number] = tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
    image = _as_image(np.asarray(high).astype(np.uint16) << 8 | np.asarray(low), stated)
    image.info = high.info
    return image


def from_array(numbers: np.ndarray, box: Box | None, stated: PixelRange | None) -> Image.Image:
    image = _flattened(_as_image(numbers, stated), None)
    return box.crop(image, image.size) if box else image


def from_file(content: bytes, name: str, box: Box | None, stated: PixelRange | None) -> Image.Image:
    image = opened(content)
    size, pixels = image.size, image.width * image.height
    if image.info.get("progressive"):  # All its coefficients are held, at whatever size it is decoded.
        limits.MEMORY.check(2 * pixels * len(image.getbands()), name)
    shrinking = max(min(box.size if box else size) // ENOUGH, 2 if pixels > _LARGEST_DECODED_WHOLE else 1)
    image.draft(None, (max(size[0] // shrinking, 1), max(size[1] // shrinking, 1)))
    limits.PIXELS.check(image.width * image.height, name)
    if image.tile and _raw_mode(image.tile[0].args).startswith(("RGB;16", "RGBA;16")) and image.format != "BMP":
        return from_image(_in_16_bit_colour(content, stated), box, None)
    return from_image(image, box, stated, size if image.size != size else None)


def from_image(
    given: Image.Image, box: Box | None, stated: PixelRange | None, stored_size: tuple[int, int] | None = None
) -> Image.Image:
    """`stored_size` is the file's own, if the image has been shrunk already."""
    _load(given)
    image, orientation = _flattened(given, stated), _orientation(given)
    if (turn := _UPRIGHT.get(orientation)) is not None:
        image = image.transpose(turn)
    if box:
        whole = stored_size[::-1] if stored_size and orientation in (5, 6, 7, 8) else stored_size
        image = box.crop(image, whole or image.size)
    if (factor := min(image.size) // ENOUGH) > 1:
        image = image.reduce(factor)
    image = in_srgb(image, given.info)
    image = image.copy() if image is given else image
    image.info = {}  # Or the turn and the profile would be applied again if this image came back.
    return image
