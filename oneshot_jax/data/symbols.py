"""The chopping paper's degraded symbols, drawn from the STIX font that matplotlib ships.

The constants are frozen: published figures depend on them.
"""

import importlib.resources

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture
from oneshot_jax.runtime.threads import thread_map

SYMBOLS = (
    "ABCDEFGHJKLMNPQRSTUVWXYZabdefghkmnqrty2345679"
    "ΓΔΘΛΞΠΣΦΨΩαβγδεζηθλμξπρστφχψω"
    "∀∂∃∅∇∈∋∓√∝∞∠∧∨∩∪∫∮∴≃≅≈≍≐≠≡≤≥≪≫≺≻⊂⊃⊆⊇⊎⊏⊐⊓⊔⊕⊖⊗⊘⊙⊢⊣⊤⊥⊨⋈"  # noqa: RUF001
    "←↑→↓↔↕↦↩↾⇐⇑⇒⇓⇔<>±÷§¶†‡&#"
)
SIZE = 28
_GLYPH_SIDE = 18
_OVERSAMPLING = 4
_LINES = 4
_LINE_LENGTHS = (8, 20)


def _glyph(font: ImageFont.FreeTypeFont, symbol: str) -> np.ndarray:
    """Ink from 0 to 1, centred, oversampled and blurred by the width of a final pixel."""
    canvas = Image.new("L", (256, 256))
    ImageDraw.Draw(canvas).text((64, 48), symbol, fill=255, font=font)
    ink = canvas.crop(canvas.getbbox())
    half = max(ink.size) * SIZE / _GLYPH_SIDE / 2
    # Rounded here, since versions of Pillow round halves differently.
    left, top, right, bottom = (round(side / 2 + reach) for reach in (-half, half) for side in ink.size)
    box = left, top, right, bottom
    side = SIZE * _OVERSAMPLING
    fine = np.asarray(ink.crop(box).resize((side, side), Image.Resampling.BILINEAR), np.float32) / 255
    window = (_OVERSAMPLING, _OVERSAMPLING)
    padded = np.pad(fine, (_OVERSAMPLING // 2, _OVERSAMPLING // 2 - 1))
    return np.lib.stride_tricks.sliding_window_view(padded, window).mean((2, 3))


def _degraded(glyph: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    # One row of draws a picture, so that the first pictures do not depend on how many follow.
    draws = rng.random((count, 2 + 5 * _LINES), np.float32).T[..., None, None]
    axis = np.arange(SIZE, dtype=np.float32) - (SIZE - 1) / 2
    x, y = axis[None, None, :], axis[None, :, None]
    turn, zoom = np.radians(40 * draws[0] - 20), _OVERSAMPLING / (0.9 + 0.35 * draws[1])
    cos, sin = zoom * np.cos(turn), zoom * np.sin(turn)
    row, column = (
        np.rint(offset + len(glyph) / 2).astype(np.int32).clip(0, len(glyph) - 1)
        for offset in (sin * x + cos * y, cos * x - sin * y)
    )
    pixels = 1 - glyph[row, column]
    shortest, longest = _LINE_LENGTHS
    for centre_x, centre_y, direction, length, grey in draws[2:].reshape(_LINES, 5, count, 1, 1):
        dx, dy = x - SIZE * (centre_x - 0.5), y - SIZE * (centre_y - 0.5)
        cos, sin = np.cos(np.pi * direction), np.sin(np.pi * direction)
        along = (shortest + (longest - shortest) * length) / 2 - np.abs(cos * dx + sin * dy)
        cover = np.minimum(1 - np.abs(cos * dy - sin * dx), along).clip(0, 1)
        pixels += cover * (grey - pixels)
    return np.rint(255 * pixels).astype(np.uint8)


def generate(per_class: int | None) -> Dataset:
    """150 symbols, turned by up to 20 degrees, scaled by 0.9 to 1.25, with four grey lines."""
    count = min(per_class or 1000, 1000)
    path = importlib.resources.files("matplotlib") / "mpl-data/fonts/ttf/STIXGeneral.ttf"
    font = ImageFont.truetype(str(path), 100)
    glyphs = [(ord(symbol), _glyph(font, symbol)) for symbol in SYMBOLS]
    drawn = thread_map(lambda glyph: _degraded(glyph[1], count, np.random.default_rng(glyph[0])), glyphs)
    pictures, labels = [], []
    for symbol, arrays in zip(SYMBOLS, drawn, strict=True):
        label = f"U+{ord(symbol):04X}"
        pictures += [Picture(f"{label}/{number}", array) for number, array in enumerate(arrays)]
        labels += [label] * count
    return Dataset(pictures, labels)
