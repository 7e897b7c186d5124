"""Trees of arrays: rows of a batch, and the flat names under which they are saved.

A tree is an array, a tuple or `NamedTuple` of trees, a `dict` of arrays, or `None`.
"""

import hashlib
import itertools
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np


def length(tree: Any) -> int:
    return len(jax.tree.leaves(tree)[0])


def take[T](tree: T, rows: Any) -> T:
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def concatenate[T](trees: Sequence[T]) -> T:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def stack[T](trees: Sequence[T]) -> T:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def to_host[T](tree: T) -> T:
    return jax.tree.map(np.asarray, tree)


def padded[T](tree: T, rows: int) -> T:
    """Repeat the last row up to `rows`, so that padding is as valid as the data."""
    count = length(tree)
    return tree if count == rows else take(tree, np.minimum(np.arange(rows), count - 1))


def spaced[T](tree: T, rows: int) -> T:
    return take(tree, np.linspace(0, length(tree) - 1, rows, dtype=int))


def merged_chains[T](tree: T) -> T:
    """From chains x draws to one axis of draws."""
    return jax.tree.map(lambda leaf: leaf.reshape(leaf.shape[0] * leaf.shape[1], *leaf.shape[2:]), tree)


def flatten(tree: Any, prefix: str) -> dict[str, np.ndarray]:
    if tree is None:
        return {}
    if isinstance(tree, tuple | dict):
        fields = (
            tree
            if isinstance(tree, dict)
            else dict(zip(getattr(tree, "_fields", itertools.count()), tree, strict=False))
        )
        return {k: v for name, field in fields.items() for k, v in flatten(field, f"{prefix}/{name}").items()}
    # safetensors scrambles arrays that are not in C order.
    return {prefix: np.asarray(tree, order="C")}


def unflatten(layout: Any, arrays: Mapping[str, np.ndarray], prefix: str) -> Any:
    """Rebuild a tree from its type's annotations, so that a file never names a class."""
    if layout in (None, type(None)):
        return None
    if prefix in arrays:
        return arrays[prefix]
    inside = {name: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}
    options = typing.get_args(layout) if isinstance(layout, typing.Union) else (layout,)  # type: ignore[arg-type]
    if not inside and type(None) in options:
        return None
    for option in options:
        kind, arguments = typing.get_origin(option) or option, typing.get_args(option)
        if kind is dict:
            return {name.removeprefix(f"{prefix}/"): array for name, array in inside.items()}
        if kind is tuple:
            return tuple(unflatten(own, inside, f"{prefix}/{place}") for place, own in enumerate(arguments))
        if hasattr(kind, "_fields"):
            given = dict(zip(kind.__type_params__, arguments, strict=False))
            fields = typing.get_type_hints(kind).items()
            return kind(*(unflatten(_filled(field, given), inside, f"{prefix}/{name}") for name, field in fields))
    raise KeyError(prefix)


def _filled(layout: Any, given: Mapping[Any, Any]) -> Any:
    """A generic type's field, with its type variables replaced."""
    if isinstance(layout, typing.TypeVar):
        return given[layout]
    variables = getattr(layout, "__parameters__", ())
    return layout[tuple(given[variable] for variable in variables)] if variables else layout


def digest(*parts: Any) -> str:
    """A name for the content of text, bytes and trees."""
    summary = hashlib.sha256()
    for part in parts:
        if isinstance(part, str | bytes):
            summary.update(repr(part).encode())
            continue
        for name, array in sorted(flatten(part, "").items()):
            summary.update(f"{name}{array.dtype}{array.shape}".encode())
            summary.update(array.reshape(-1).view(np.uint8).data)
    return summary.hexdigest()[:32]
