"""Labels as users give them, made into text that is the same wherever it was typed."""

import re
import unicodedata
from typing import Any

import numpy as np

from oneshot_jax.runtime.errors import OneshotError

NONE_OF_THESE = "(none of these)"
"""The answer for a picture of no class, and so the label of one."""

# What cameras, phones, scanners and chat programs call a picture. Bare numbers are left to catalogues.
_AUTOMATIC_NAME = re.compile(
    r"""
      (img|mvimg|_mg|_?dsc[fn]?|pxl|dji|gopr|cimg|pict|imag|imgp|sam|win)[_-]?e?\d{4}.*
    | (image|img|photo|picture|pic|scan|frame|capture|untitled)[ _-]?\(?\d+\)?
    | (screenshot|screen\ shot|whatsapp\ image|photo|signal)[ _-](from\ )?\d{4}-?\d\d-?\d\d.*
    | (19|20)\d\d-?[01]\d-?[0-3]\d[ _-][0-2]\d[._-]?[0-5]\d[._-]?[0-5]\d.*
    """,
    re.IGNORECASE | re.VERBOSE,
)


def normalised(name: str) -> str:
    """macOS stores accents decomposed; the same name must be the same label everywhere."""
    return unicodedata.normalize("NFC", name)


def tidied(label: str) -> str:
    """Text copied from a web page has no-break spaces, and invisible ones."""
    return re.sub("[\u200b\u2060\ufeff]", "", normalised(label)).replace("\xa0", " ").strip()


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA is neither true nor false.
        return True


def as_label(value: Any, owner: str) -> str:
    """Text or a number, as text without outer spaces. `owner` says, in a message, whose label it is."""
    if hasattr(value, "item") and np.ndim(value) == 0:
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if not isinstance(value, str | tuple) and hasattr(value, "__len__"):
        raise OneshotError(f"{owner}: a label is text or a number, not {type(value).__name__}.")
    if _is_missing(value) or not tidied(str(value)):
        raise OneshotError(f"{owner}: the label is missing.")
    # One empty cell turns a table's column of whole numbers into floats.
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if re.search(r"[\ud800-\udfff]", text):
        raise OneshotError(
            f"{owner}: its name is in a legacy encoding, not UTF-8, so its label would be garbled. Rename it, "
            "or unpack the archive on the computer that made it and give the folder."
        )
    return tidied(text)


def is_automatic(stem: str) -> bool:
    """Whether a file's name was made up by a device, and says nothing of what it shows."""
    return bool(_AUTOMATIC_NAME.fullmatch(stem))
