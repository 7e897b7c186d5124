"""The one error that users are meant to read, and the notes that go beside results."""

import difflib
import logging
from collections.abc import Iterable

_log = logging.getLogger("oneshot_jax")


class OneshotError(Exception):
    """Bad input. The command line prints the message and exits with status 2."""


def note(message: str) -> None:
    """Tell the user something, on stderr unless they have configured logging."""
    _log.warning("\n".join(map(printable, message.split("\n"))))


def printable(text: str) -> str:
    """Spell out control characters, so that a file name cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def suggestion(name: str, valid: Iterable[str]) -> str:
    """The nearest valid name, then the first few of all of them."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return (f"Did you mean '{nearest[0]}'? " if nearest else "") + f"Valid names: {listed or 'none'}."
