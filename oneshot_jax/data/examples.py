"""The label of each picture that is to be learned: from a table, or else from where the picture lies."""

import os
from collections.abc import Iterable, Iterator, Mapping, MappingView, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.folders import is_litter, without_suffix
from oneshot_jax.data.given import Found, as_pictures, find, is_labelled_pair
from oneshot_jax.data.labels import as_label, is_automatic
from oneshot_jax.data.pictures import SUFFIXES
from oneshot_jax.runtime.errors import OneshotError


def _own_names(paths: Iterable[Path]) -> dict[Path, str]:
    """Each path's stem. If two from different folders share one, each path below the folder common to all."""
    whole = {path: os.path.abspath(path) for path in paths}
    stems = {path: full if path.is_dir() else without_suffix(full) for path, full in whole.items()}
    names = {path: os.path.basename(stem) for path, stem in stems.items()}
    if len(set(names.values())) < len(set(stems.values())):
        common = os.path.commonpath([os.path.dirname(stem) for stem in stems.values()])
        names = {path: Path(stem).relative_to(common).as_posix() for path, stem in stems.items()}
    return names


def _is_whole_folder(paths: set[Path]) -> bool:
    """Whether they are what `things/*` gives: every picture and folder that lies in one folder."""
    parent = next(iter(paths)).parent
    beside = {path for path in parent.glob("*") if path.is_dir() or path.suffix.lower() in SUFFIXES}
    return all(path.parent == parent for path in paths) and all(map(is_litter, beside - paths))


def folder_label(folders: Iterable[str], owner: str) -> str:
    return "/".join(as_label(folder, owner) for folder in folders)


def table_label(found: Found) -> str:
    if found.label is None and found.picture.listed_at:
        lacking = "array named 'labels'" if isinstance(found.picture.source, np.ndarray) else "column named 'label'"
        raise OneshotError(f"{found.picture.listed_at}: the label is missing, since there is no {lacking}.")
    return as_label(found.label, found.picture.listed_at or found.picture.name)


def labels_of(found: Sequence[Found], required: bool = True) -> list[str]:
    """With one folder or archive, the folder below it, or else the picture's stem. With several, each one's
    own name comes first. Unless labels are `required`, a picture that has none gets empty text.
    """
    files, folders = (
        {one.origin for one in found if one.origin and bool(one.parts) == many} for many in (False, True)
    )
    are_folders_classes = len(folders) > 1 or (folders and files and _is_whole_folder(files | folders))
    own = _own_names(files | folders if are_folders_classes else files)

    def label(one: Found) -> str:
        if one.origin is None:
            return table_label(one) if required or one.label else ""
        prefix = own[one.origin].split("/") if one.origin in own else []
        parts = [*prefix, *one.parts[:-1]] or [without_suffix(one.parts[-1])]
        if required and not (one.parts and prefix + list(one.parts[:-1])) and is_automatic(parts[-1]):
            raise OneshotError(
                f"{one.picture.name} would be a class of its own, named '{parts[-1]}', which is a camera's name "
                "and no label. If the pictures show one thing, name it with --label (in Python, "
                "learn(label, pictures)). Otherwise rename them, put them in folders, or list them in a CSV file."
            )
        return folder_label(parts, one.picture.name)

    return [label(one) for one in found]


def from_mapping(data: Mapping[Any, Any], rank: int | None) -> Dataset:
    given = [(as_label(label, "A dict's key"), as_pictures(pictures, rank)) for label, pictures in data.items()]
    if empty := [label for label, pictures in given if not pictures]:
        raise OneshotError(f"No pictures were given for '{empty[0]}'.")
    return Dataset([p for _, pictures in given for p in pictures], [label for label, ps in given for _ in ps])


def from_pair(pictures: Any, labels: Any, rank: int | None) -> Dataset:
    labels = np.asarray(labels.tolist() if hasattr(labels, "tolist") else labels, object).ravel()
    # With a label for each, rows are whole signals whatever their shape.
    is_rows = (
        getattr(pictures, "ndim", 0) >= 2 and len(pictures) == len(labels) and not hasattr(pictures, "columns")
    )
    pictures = as_pictures(list(pictures) if is_rows and not rank else pictures, rank)
    if len(pictures) != len(labels):
        raise OneshotError(f"There are {len(pictures)} pictures and {len(labels)} labels.")
    return Dataset(pictures, [as_label(label, f"Row {row}") for row, label in enumerate(labels)])


def _is_stream(items: Any) -> bool:
    return isinstance(items, Iterator | MappingView) and not hasattr(items, "read")


def as_examples(items: Any, rank: int | None = None, required: bool = True) -> Dataset:
    """From a dict of labels to pictures, a tuple (pictures, labels), a data frame of paths and labels, or paths."""
    if isinstance(items, Dataset):
        return items
    if isinstance(items, Mapping):
        return from_mapping(items, rank)
    if {"path", "label"} <= set(getattr(items, "columns", ())):
        return from_pair(list(items["path"]), list(items["label"]), rank)
    if isinstance(items, tuple) and len(items) == 2:
        pictures, labels = items
        pictures = as_pictures(pictures, rank) if _is_stream(pictures) else pictures
        items = pictures, list(labels) if _is_stream(labels) else labels
    if is_labelled_pair(items):
        return from_pair(items[0], items[1], rank)
    found = list(find(items, rank, as_classes=required))
    return Dataset([one.picture for one in found], labels_of(found, required))
