"""From what a user points at (paths, arrays, a catalog name) to pictures and labelled data sets."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from oneshot_jax.data import catalog
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.folders import File, check_exists, is_litter, list_files, normalised
from oneshot_jax.data.pictures import SUFFIXES, Picture
from oneshot_jax.data.settings import DataSettings
from oneshot_jax.runtime import registry
from oneshot_jax.runtime.errors import OneshotError, nearest, note

_COIL_NAME = re.compile(r"(.+)__\d+\.\w+")
_TYPO = 0.8  # The likeness of two names above which one is probably a slip for the other.


def _pictures_among(files: Sequence[File], source: Path) -> list[File]:
    pictures = [file for file in files if file.suffix in SUFFIXES]
    if not pictures:
        raise OneshotError(f"{source}: holds no pictures.")
    if others := [file for file in files if file.suffix not in SUFFIXES]:
        note(f"{source}: passed over {len(others)} file(s) that are not pictures, such as {others[0].parts[-1]}.")
    return pictures


def _files_at(path: Path) -> list[File]:
    if not _holds_many(path):
        return [File((normalised(path.name),), str(path), path.read_bytes)]
    return _pictures_among(list_files(path), path)


def _is_one_array(array: np.ndarray, rank: int | None) -> bool:
    if rank is not None:
        return array.ndim <= rank
    return array.ndim <= 2 or (array.ndim == 3 and array.shape[2] <= 4)


def _holds_many(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


def _existing(name: str | os.PathLike[str], remedy: str = "") -> Path:
    if name == "":  # An unset shell variable, which `Path` would take for the current folder.
        raise OneshotError("A path is empty.")
    check_exists(path := Path(name), remedy)
    return path


def _singles(items: Any, rank: int | None) -> Iterator[Path | Picture | Image.Image | np.ndarray]:
    if isinstance(items, str | os.PathLike):
        yield _existing(items)
    elif isinstance(items, Picture | Image.Image):
        yield items
    elif hasattr(items, "__array__") and (array := np.asarray(items)).dtype.kind not in "OU":
        yield from [array] if _is_one_array(array, rank) else array
    elif isinstance(items, Iterable) and not isinstance(items, bytes | Mapping):
        for item in items:
            yield from _singles(item, rank)
    else:
        raise OneshotError(f"A picture is a path, an array or a PIL image, not {type(items).__name__}.")


def _without_litter(paths: set[Path]) -> set[Path]:
    """A glob brings in whatever lies beside the pictures. With nothing else given, it was meant."""
    kept = {p for p in paths if not is_litter(p) and (_holds_many(p) or p.suffix.lower() in SUFFIXES)}
    if kept and (litter := paths - kept):
        note(f"Passed over {len(litter)} file(s) that are not pictures, such as {min(litter)}.")
    return kept or paths


def _own_names(paths: Iterable[Path]) -> dict[Path, str]:
    """Each path's stem. If two from different folders share one, each path below the folder common to all."""
    whole = {path: os.path.abspath(path) for path in paths}
    stems = {path: full if path.is_dir() else os.path.splitext(full)[0] for path, full in whole.items()}
    names = {path: os.path.basename(stem) for path, stem in stems.items()}
    if len(set(names.values())) < len(set(stems.values())):
        common = os.path.commonpath([os.path.dirname(stem) for stem in stems.values()])
        names = {path: Path(stem).relative_to(common).as_posix() for path, stem in stems.items()}
    return {path: normalised(name) for path, name in names.items()}


def named_pictures(items: Any, rank: int | None = None) -> list[tuple[str | None, Picture]]:
    """Pictures from paths, arrays or PIL images, each with the label that its path gives it.

    With one folder or zip, that is the folder below it, or else the picture's stem. With several, each
    one's own name comes first. `rank` is the number of axes of one signal that is not a picture.
    """
    singles = list(_singles(items, rank))
    paths = _without_litter({item for item in singles if isinstance(item, Path)})
    folders = set(filter(_holds_many, paths))
    own = _own_names(paths if len(folders) > 1 else paths - folders)
    found: list[tuple[str | None, Picture]] = []
    for item in singles:
        if isinstance(item, Path):
            for file in _files_at(item) if item in paths else ():
                prefix = (own[item],) if item in own else ()
                label = "/".join(prefix + file.parts[:-1]) or os.path.splitext(file.parts[-1])[0]
                found.append((label, Picture(file.name, file.read)))
        elif isinstance(item, Picture):
            found.append((None, item))
        else:
            kind = "image" if isinstance(item, Image.Image) else "array"
            found.append((None, Picture(f"{kind} {len(found)}", item)))
    return found


def as_pictures(items: Any, rank: int | None = None) -> list[Picture]:
    return [picture for _, picture in named_pictures(items, rank)]


def _label(value: Any) -> str:
    value = value.item() if hasattr(value, "item") else value
    if value is None or (isinstance(value, float) and np.isnan(value)):
        raise OneshotError(f"A label is missing: it is {value}.")
    return normalised(value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value))


def _from_arrays(arrays: Any, labels: Any, rank: int | None) -> Dataset:
    pictures, labels = as_pictures(arrays, rank), np.asarray(labels, object).ravel()
    if len(pictures) != len(labels):
        raise OneshotError(f"There are {len(pictures)} pictures and {len(labels)} labels.")
    return Dataset(pictures, list(map(_label, labels)))


def _from_npz(path: Path, rank: int | None) -> Dataset:
    try:
        with np.load(path) as archive:
            features, labels = archive["features"], archive["labels"]
    except Exception as error:
        raise OneshotError(
            f"{path}: needs the arrays 'features' and 'labels', of numbers or text and not of objects ({error})."
        ) from error
    return _from_arrays(features, labels, rank)


def _from_path(path: Path, patterns: Sequence[str], rank: int | None) -> Dataset:
    if path.suffix.lower() == ".npz":
        return _from_npz(path, rank)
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
        given = [(_label(label), as_pictures(pictures, rank)) for label, pictures in data.items()]
        if empty := [label for label, pictures in given if not pictures]:
            raise OneshotError(f"No pictures were given for '{empty[0]}'.")
        pairs = [(picture, label) for label, pictures in given for picture in pictures]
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
    remedy = nearest(Path(source).name, [*catalog.CATALOG, *registry.names("sources")], _TYPO)
    return _from_path(_existing(source, remedy), patterns, rank)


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
