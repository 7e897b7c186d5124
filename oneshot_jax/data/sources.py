"""Labelled data sets, for fitting and evaluating: from a path, arrays, or a catalog name."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from oneshot_jax.data import catalog
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.examples import as_examples, folder_label, from_pair
from oneshot_jax.data.folders import list_files
from oneshot_jax.data.given import existing, is_table, pictures_among
from oneshot_jax.data.labels import as_label
from oneshot_jax.data.pictures import Picture
from oneshot_jax.data.settings import DataSettings
from oneshot_jax.runtime import registry
from oneshot_jax.runtime.errors import OneshotError, nearest, note

_COIL_NAME = re.compile(r"(.+)__\d+\.\w+")
_TYPO = 0.8  # The likeness of two names above which one is probably a slip for the other.


def _from_path(path: Path, patterns: Sequence[str], rank: int | None) -> Dataset:
    if is_table(path):
        return as_examples(path, rank)
    files = list_files(path, patterns)
    found = pictures_among(files, path, as_classes=True)
    by_name = [_COIL_NAME.fullmatch(file.parts[-1]) for file in found]
    if all(by_name) and len({file.parts[:-1] for file in found}) == 1:
        labels = [as_label(match[1], f"{path}/{match[0]}") for match in by_name if match]
    else:
        loose = [file for file in found if len(file.parts) == 1]
        if len(loose) == len(found):
            raise OneshotError(f"{path}: put each class's pictures in a folder of its own.")
        if loose:
            note(f"{path}: passed over {len(loose)} picture(s) in no class's folder, such as {loose[0].parts[0]}.")
        found = [file for file in found if len(file.parts) > 1]
        labels = [folder_label(file.parts[:-1], file.name) for file in found]
    return Dataset([Picture(file.name, file.read) for file in found], labels, files=files)


def _open(data: Any, settings: DataSettings, rank: int | None) -> Dataset:
    if isinstance(data, Dataset | Mapping):
        return as_examples(data, rank)
    if isinstance(data, tuple) and len(data) == 2:
        return from_pair(data[0], data[1], rank)
    if data is None and settings.source is None:
        raise OneshotError("This config names no data. Give --data PATH, or set data.source.")
    if data is not None and not isinstance(data, str | os.PathLike):
        raise OneshotError("Data is a path, a dict from label to pictures, or a tuple (pictures, labels).")
    source = str(settings.source if data is None else data)
    if data is None or not os.path.exists(source):
        if source in registry.names("sources"):
            return registry.load("sources", source)(settings.per_class)
        if source in catalog.CATALOG:
            return _from_path(catalog.locate(source), (), rank)
    patterns = [download.pattern for download in catalog.CATALOG.get(settings.source or "", [])]
    remedy = nearest(Path(source).name, [*catalog.CATALOG, *registry.names("sources")], _TYPO)
    return _from_path(existing(source, remedy), patterns, rank)


def _note_typos(dataset: Dataset, names: Iterable[str], setting: str) -> None:
    """A name that matches nothing was written for other data, unless a class has nearly that name."""
    for name in names:
        ends = (end for label in dataset.classes for end in (label, label.rpartition("/")[2]))
        if not dataset.matching(name) and (question := nearest(name, ends, _TYPO)):
            note(f"Ignoring {setting}: the data has no class '{name}'. {question}")


def open_dataset(data: Any, settings: DataSettings, rank: int | None = None) -> Dataset:
    """Labelled pictures from `data`, or from the config's own source when that is `None`."""
    dataset = _open(data, settings, rank)
    _note_typos(dataset, [settings.background], "data.background")
    _note_typos(dataset, settings.exclude, "data.exclude")
    dataset = dataset.with_background(settings.background)
    dataset = replace(
        dataset.without(dataset.matching(*settings.exclude)), grouped=dataset.grouped or settings.groups
    )
    dataset = dataset.only(dataset.named(settings.classes, "data.classes") or dataset.classes)
    return dataset.thinned(settings.per_class) if settings.per_class else dataset


def conflicts(digests: Iterable[bytes], labels: Sequence[str]) -> list[list[int]]:
    """The rows of each picture that stands under two labels."""
    copies = defaultdict(list)
    for row, digest in enumerate(digests):
        copies[digest].append(row)
    return [rows for rows in copies.values() if len({labels[row] for row in rows}) > 1]
