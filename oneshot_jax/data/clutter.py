"""Scenes made by pasting cut-out things into other pictures, so that their boxes are known."""

import importlib.resources
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from scipy import ndimage

from oneshot_jax.data.boxes import Box, overlaps
from oneshot_jax.data.symbols import SYMBOLS

_PLACES_TRIED = 20
_FONTS = ("STIXGeneralBol.ttf", "STIXGeneralBolIta.ttf", "DejaVuSans-Bold.ttf", "DejaVuSerif-Bold.ttf")
_LETTERS = SYMBOLS[: SYMBOLS.index("∀")]


def cut_out(image: Image.Image, tolerance: int = 30) -> Image.Image:
    """The thing in a photograph with a plain backdrop, which becomes transparent."""
    pixels = np.asarray(image.convert("RGB"), int)
    backdrop = np.median(np.concatenate([pixels[0], pixels[:, 0], pixels[:, -1]]), 0)
    differs = ndimage.binary_opening(np.abs(pixels - backdrop).max(-1) > tolerance)
    solid = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(differs, 3), iterations=2))[3:-3, 3:-3]
    thing = Image.fromarray(np.dstack([pixels, 255 * solid]).astype(np.uint8))
    return thing.crop(thing.getbbox())


def emblem(rng: np.random.Generator) -> Image.Image:
    """A stand-in for a logo: a few letters in one colour, on an oval, a plate or nothing."""
    path = importlib.resources.files("matplotlib") / "mpl-data/fonts/ttf" / rng.choice(_FONTS)
    font, text = ImageFont.truetype(str(path), 100), "".join(rng.choice(list(_LETTERS), rng.integers(1, 5)))
    left, top, right, bottom = font.getbbox(text)
    image = Image.new("RGBA", (round(1.4 * (right - left)) + 20, round(1.4 * (bottom - top)) + 20))
    ink, pen = rng.integers(256, size=3), ImageDraw.Draw(image)
    if plate := (pen.ellipse, pen.rectangle, None)[rng.integers(3)]:
        plate((0, 0, *image.size), fill=tuple((ink + 128) % 256))
    pen.text(((image.width - right - left) / 2, (image.height - bottom - top) / 2), text, tuple(ink), font)
    return image.crop(image.getbbox())


def _varied(thing: Image.Image, side: float, rng: np.random.Generator) -> Image.Image:
    """Narrowed, turned, dimmed and blurred, with a longer side of `side` pixels."""
    thing = thing.resize((round(thing.width * rng.uniform(0.75, 1)), thing.height))
    thing = thing.rotate(rng.uniform(-15, 15), Image.Resampling.BICUBIC, expand=True)
    thing = ImageOps.contain(thing.crop(thing.getbbox()), (round(side), round(side)))
    thing = ImageEnhance.Brightness(thing).enhance(rng.uniform(0.7, 1.15))
    return thing.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.8)))


def pasted(
    background: Image.Image, things: Sequence[Image.Image], widths: tuple[float, float], rng: np.random.Generator
) -> tuple[Image.Image, list[Box]]:
    """Each thing's longer side is a share, between `widths`, of the scene's width. Later ones may hide earlier."""
    scene = background.convert("RGB")
    boxes: list[Box] = []
    for thing in things:
        shown = _varied(thing, min(scene.width * np.exp(rng.uniform(*np.log(widths))), scene.height), rng)
        corners = rng.integers(np.subtract(scene.size, shown.size) + 1, size=(_PLACES_TRIED, 2))
        places = np.hstack([corners, corners + shown.size])
        crowding = overlaps(places, np.reshape(boxes, (-1, 4))).sum(1)
        boxes.append(Box(*places[np.maximum(crowding, 0.05).argmin()].tolist()))
        scene.paste(shown, boxes[-1][:2], shown)
    return scene, boxes
