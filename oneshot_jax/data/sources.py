"""From what a user points at (paths, arrays, a catalog name) to pictures and labelled data sets."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from oneshot_jax import registry
from oneshot_jax.config import DataSettings
from oneshot_jax.data import catalog
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.folders import File, list_files, normalised
from oneshot_jax.data.pictures import SUFFIXES, Picture
from oneshot_jax.errors import OneshotError, note

_COIL_NAME = re.compile(r"(.+)__\d+\.\w+")


def _pictures_among(files: Sequence[File], source: Path) -> list[File]:
    pictures = [file for file in files if file.suffix in SUFFIXES]
    if not pictures:
        raise OneshotError(f"{source}: holds no pictures.")
    if others := [file for file in files if file.suffix not in SUFFIXES]:
        note(f"{source}: passed over {len(others)} file(s) that are not pictures, such as {others[0].parts[-1]}.")
    return pictures


def _files_at(path: Path) -> list[File]:
    if path.is_file() and not _holds_many(path):
        return [File((normalised(path.name),), str(path), path.read_bytes)]
    return _pictures_among(list_files(path), path)


def _is_one_array(array: np.ndarray, rank: int | None) -> bool:
    if rank is not None:
        return array.ndim <= rank
    return array.ndim <= 2 or (array.ndim == 3 and array.shape[2] <= 4)


def _holds_many(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


def named_pictures(items: Any, rank: int | None = None) -> list[tuple[str | None, Picture]]:
    """Pictures from paths, arrays or PIL images, each with the label that its path gives it.

    With one folder or zip, that is the folder below it, or else the picture's stem. With several, each
    one's own name comes first. `rank` is the number of axes of one signal that is not a picture.
    """
    found: list[tuple[str | None, Picture]] = []
    given = items if isinstance(items, list | tuple) else []
    paths = [Path(item) for item in given if isinstance(item, str | os.PathLike)]
    folders = {path for path in paths if _holds_many(path)}
    # A shell's * brings in whatever lies beside the pictures.
    litter = {
        path for path in paths if path.is_file() and path not in folders and path.suffix.lower() not in SUFFIXES
    }
    if litter := litter if len(litter) < len(paths) else set():
        note(f"Passed over {len(litter)} file(s) that are not pictures, such as {min(litter)}.")

    def add_path(path: Path) -> None:
        own = path.absolute().name if path.is_dir() else path.stem
        prefix = (normalised(own),) if len(folders) > 1 and path in folders else ()
        for file in _files_at(path):
            label = "/".join(prefix + file.parts[:-1]) or os.path.splitext(file.parts[-1])[0]
            found.append((label, Picture(file.name, file.read)))

    def add(item: Any) -> None:
        if isinstance(item, str | os.PathLike):
            if Path(item) not in litter:
                add_path(Path(item))
        elif isinstance(item, Picture):
            found.append((None, item))
        elif isinstance(item, Image.Image):
            found.append((None, Picture(f"image {len(found)}", item)))
        elif hasattr(item, "__array__") and np.asarray(item).dtype.kind not in "OU":
            array = np.asarray(item)
            for one in [array] if _is_one_array(array, rank) else array:
                found.append((None, Picture(f"array {len(found)}", one)))
        elif isinstance(item, Iterable) and not isinstance(item, bytes | Mapping):
            for inner in item:
                add(inner)
        else:
            raise OneshotError(f"A picture is a path, an array or a PIL image, not {type(item).__name__}.")

    add(items)
    return found


def as_pictures(items: Any, rank: int | None = None) -> list[Picture]:
    return [picture for _, picture in named_pictures(items, rank)]


def _from_arrays(arrays: Any, labels: Any, rank: int | None) -> Dataset:
    pictures = as_pictures(arrays, rank)
    if len(pictures) != len(labels):
        raise OneshotError(f"There are {len(pictures)} pictures and {len(labels)} labels.")
    return Dataset(pictures, [str(label) for label in np.asarray(labels)])


def _from_path(path: Path, patterns: Sequence[str], rank: int | None) -> Dataset:
    if path.suffix.lower() == ".npz":
        try:
            with np.load(path) as archive:
                return _from_arrays(archive["features"], archive["labels"], rank)
        except Exception as error:
            raise OneshotError(f"{path}: needs the arrays 'features' and 'labels' ({error}).") from error
    files = list_files(path, patterns)
    found = _pictures_among(files, path)
    by_name = [_COIL_NAME.fullmatch(file.parts[-1]) for file in found]
    if all(by_name) and len({file.parts[:-1] for file in found}) == 1:
        labels = [match[1] for match in by_name if match]
    else:
        loose = [file for file in found if len(file.parts) == 1]
        if len(loose) == len(found):
            raise OneshotError(f"{path}: put each class's pictures in a folder of its own.")
        if loose:
            note(f"{path}: passed over {len(loose)} picture(s) in no class's folder, such as {loose[0].parts[0]}.")
        found = [file for file in found if len(file.parts) > 1]
        labels = ["/".join(file.parts[:-1]) for file in found]
    return Dataset([Picture(file.name, file.read) for file in found], labels, files=files)


def _open(data: Any, settings: DataSettings, rank: int | None) -> Dataset:
    if isinstance(data, Dataset):
        return data
    if isinstance(data, Mapping):
        pairs = [(picture, str(label)) for label in data for picture in as_pictures(data[label], rank)]
        return Dataset([picture for picture, _ in pairs], [label for _, label in pairs])
    if isinstance(data, tuple) and len(data) == 2:
        return _from_arrays(*data, rank)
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
    return _from_path(Path(source), patterns, rank)


def open_dataset(data: Any, settings: DataSettings, rank: int | None = None) -> Dataset:
    """Labelled pictures from `data`, or from the config's own source when that is `None`."""
    dataset = _open(data, settings, rank)
    unlabelled = dataset.matching(settings.background)
    dataset = replace(dataset, background=[*dataset.background, *dataset.only(unlabelled).pictures])
    dataset = dataset.without([*unlabelled, *dataset.matching(*settings.exclude)])
    dataset = dataset.only(dataset.named(settings.classes, "data.classes") or dataset.classes)
    return dataset.thinned(settings.per_class) if settings.per_class else dataset


def conflicts(digests: Iterable[bytes], labels: Sequence[str]) -> list[list[int]]:
    """The rows of each picture that stands under two labels."""
    copies = defaultdict(list)
    for row, digest in enumerate(digests):
        copies[digest].append(row)
    return [rows for rows in copies.values() if len({labels[row] for row in rows}) > 1]
