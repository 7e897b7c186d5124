"""The one error that users are meant to read, and the notes that go beside results."""

import difflib
import logging
import unicodedata
from collections.abc import Iterable

_log = logging.getLogger("oneshot_jax")


class OneshotError(Exception):
    """Bad input. The command line prints the message and exits with status 2."""


def note(message: str) -> None:
    """Tell the user something, on stderr unless they have configured logging."""
    _log.warning("\n".join(map(printable, message.split("\n"))))


def printable(text: str) -> str:
    """Spell out control characters, so that a file name cannot drive the terminal."""
    return "".join(c if c.isprintable() or _is_spacing(c) else repr(c)[1:-1] for c in text)


def _is_spacing(character: str) -> bool:
    """Wide and narrow spaces, and the joiners of Persian and of emoji, are part of ordinary names."""
    return unicodedata.category(character) == "Zs" or character in "\u200c\u200d"


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def nearest(name: str, valid: Iterable[str], likeness: float = 0.5) -> str:
    """A question that offers the nearest valid name, whatever its letter case. Empty if none is near."""
    names = {_folded(one): one for one in valid}
    found = difflib.get_close_matches(_folded(name), names, n=1, cutoff=likeness)
    return f"Did you mean '{names[found[0]]}'?" if found else ""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """The nearest valid name, then the first few of all of them."""
    names = sorted(valid)
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return f"{nearest(name, names)} Valid names: {listed or 'none'}.".lstrip()
