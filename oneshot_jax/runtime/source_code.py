"""One digest of the code that made a result, so that nothing in the cache outlives a change to it."""

import functools
import hashlib
import secrets
import sys
from collections.abc import Iterable
from pathlib import Path
lazy import ast


def _digest(paths: Iterable[Path]) -> str:
    # An editor's lock file is a link to nowhere.
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sorted(paths) if path.is_file())).hexdigest()


def _with_neighbours(path: Path, folder: Path, found: set[Path]) -> set[Path]:
    """A loose module, and all that it imports from its own folder."""
    found.add(path)
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except OSError, SyntaxError:
        return found
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    for top in {name.partition(".")[0] for name in names}:
        found.update((folder / top).rglob("*.py"))
        if (neighbour := folder / f"{top}.py") not in found:
            _with_neighbours(neighbour, folder, found)
    return found


def on_disk(module: str) -> str:
    """The module's whole package, as it is now. Code typed into a notebook has no file, and matches nothing."""
    top = sys.modules.get(module.partition(".")[0])
    if folders := getattr(top, "__path__", None):
        return _digest(path for folder in folders for path in Path(folder).rglob("*.py"))
    if (path := Path(getattr(top, "__file__", None) or "")).is_file():
        return _digest(_with_neighbours(path, path.parent, set()))
    return secrets.token_hex(32)


_as_first_seen = functools.cache(on_disk)


def as_imported(module: str) -> str:
    """The framework and the module's package. Call it first on import: files may change under a running program."""
    return _as_first_seen("oneshot_jax") + _as_first_seen(module.partition(".")[0])
