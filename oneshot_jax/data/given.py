"""From whatever a user hands over (paths, arrays, images, bytes, tables) to pictures, one at a time."""

import contextlib
import functools
import numbers
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from oneshot_jax.data import decoding, spreadsheets
from oneshot_jax.data.folders import File, archive_members, check_exists, is_archive, is_litter, list_files
from oneshot_jax.data.pictures import SUFFIXES, Picture
from oneshot_jax.runtime.errors import OneshotError, note

_TABLES = (*spreadsheets.SUFFIXES, ".npz")
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
_DOCUMENTS = {"readme", "license", "licence", "copying", "notice", "makefile"}


class Found(NamedTuple):
    picture: Picture
    label: Any = None
    """As its table gives it."""
    origin: Path | None = None
    """Unless it is from a table, the file, folder or archive that was named."""
    parts: tuple[str, ...] = ()
    """Its path below that folder or archive."""


def existing(name: str | os.PathLike[str], remedy: str = "") -> Path:
    if name == "":  # An unset shell variable, which `Path` would take for the current folder.
        raise OneshotError("A path is empty.")
    check_exists(path := Path(name), remedy)
    if path.suffix.lower() in _SPREADSHEETS:
        raise OneshotError(f"{path}: save the sheet as 'CSV UTF-8', and give that.")
    return path


def holds_many(path: Path) -> bool:
    return path.is_dir() or is_archive(path)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in _TABLES and not path.is_dir()


def pictures_among(files: Sequence[File], source: Path, as_classes: bool) -> list[File]:
    pictures = [file for file in files if file.suffix in SUFFIXES]
    if not pictures:
        raise OneshotError(f"{source}: holds no pictures.")
    classes = {file.parts[:depth] for file in pictures for depth in range(len(file.parts))}
    leaves = {file.parts[:-1] for file in pictures} - {()}
    for file in files if as_classes else ():
        if file.is_empty_folder and file.parts[:-1] not in classes and file.parts[:-2] not in leaves:
            raise OneshotError(f"{file.name}: this class's folder holds no pictures. Add some, or remove it.")
    if others := [file for file in files if file.suffix not in SUFFIXES and not file.is_empty_folder]:
        bare = sorted({"/".join(file.parts[:-1]) for file in others if file.parts[:-1] not in classes})
        lost = f" No class is made of: {', '.join(bare[:5])}{', ...' * (len(bare) > 5)}." * bool(
            bare and as_classes
        )
        example = others[0].parts[-1]
        note(f"{source}: passed over {len(others)} file(s) that are not pictures, such as {example}.{lost}")
    return pictures


def _in_sheet(path: Path) -> Iterator[Found]:
    """Paths may have been typed on another system, and may lead into an archive."""
    members = functools.cache(archive_members)

    def file_at(typed: str, place: str) -> File:
        for spelling in (typed, *(unicodedata.normalize(f, typed.replace("\\", "/")) for f in ("NFC", "NFD"))):
            if os.path.isfile(whole := path.parent / os.path.expanduser(spelling)):
                return File((), str(whole), whole.read_bytes)
            for archive in filter(is_archive, whole.parents):
                if member := members(archive).get(str(whole)):
                    return member
        # Not an error yet: it is named with all the others, or skipped if that was asked.
        return File((), typed, functools.partial(_absent, place, typed))

    rows = list(spreadsheets.read_rows(path))
    if not rows:
        raise OneshotError(f"{path}: lists no pictures.")
    for row in rows:
        file = file_at(row.path, row.place)
        yield Found(Picture(file.name, file.read, box=row.box, listed_at=row.place), row.label)


def _absent(place: str, typed: str) -> bytes:
    raise OneshotError(f"{place}: no such file: {typed}. A path is absolute, or relative to the table.")


def _read(path: Path) -> bytes:
    """A picture that is not there is named with the other broken ones, or skipped with them."""
    check_exists(path)
    return path.read_bytes()


def _in_npz(path: Path) -> Iterator[Found]:
    try:
        with np.load(path) as archive:
            rows = archive["features"]
            labels, paths = (archive[key].ravel() if key in archive else None for key in ("labels", "paths"))
            count = len(rows)
    except Exception as error:
        raise OneshotError(
            f"{path}: needs the arrays 'features' and 'labels', of numbers or text and not of objects ({error})."
        ) from error
    for what, column in (("labels", labels), ("paths", paths)):
        if column is not None and len(column) != count:
            raise OneshotError(f"{path}: has {count} rows of features and {len(column)} {what}.")
    for number, row in enumerate(rows):
        place = f"{path}, row {number}"
        picture = Picture(place if paths is None else str(paths[number]), np.asarray(row), listed_at=place)
        yield Found(picture, None if labels is None else labels[number])


def in_table(path: Path) -> Iterator[Found]:
    return _in_npz(path) if path.suffix.lower() == ".npz" else _in_sheet(path)


def _as_array(given: Any) -> np.ndarray:
    if hasattr(given, "detach"):  # A tensor of torch's, which may be on a GPU or carry gradients.
        given = given.detach().cpu()
        given = given.float() if given.is_floating_point() and given.element_size() < 4 else given
    array = np.asarray(given)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _could_be_channels(planes: np.ndarray) -> bool:
    """Three may always be. Four may if the last is opaque, or the others are as alike as a picture's colours."""
    if len(planes) != 4 or not planes.size:
        return len(planes) == 3
    colours = planes[:3].reshape(3, -1).astype(float)
    return planes[3].min() == planes[3].max() or not colours.std(1).all() or np.corrcoef(colours).min() > 0.7


def _arrays_in(array: np.ndarray, rank: int | None, is_one_picture: bool) -> Iterable[np.ndarray]:
    if rank is not None:
        return [array] if array.ndim <= rank else array
    if array.ndim != 3:
        return [array] if array.ndim < 3 else array
    if array.shape[2] <= 4 or (is_one_picture and _could_be_channels(array)):
        return [array]
    if _could_be_channels(array):
        raise OneshotError(
            f"An array of shape {array.shape} could be one picture with its channels first, or {len(array)} grey "
            "ones. For one picture give [array]; for grey ones, list(array)."
        )
    return array


def _singles(items: Any, rank: int | None, in_list: bool = False, reused: bool = False) -> Iterator[Any]:
    """`reused`: it came from an iterator, which may change it before yielding it again, as cameras do."""
    if isinstance(items, str | os.PathLike):
        yield Path(items) if Path(items).suffix.lower() in SUFFIXES else existing(items)
    elif isinstance(items, Picture):
        yield items
    elif isinstance(items, Image.Image):
        with contextlib.suppress(Exception):  # A damaged one is named when it is decoded.
            items = decoding.snapshot(items) if reused else items
        yield items
    elif isinstance(items, bytes | bytearray | memoryview):
        yield bytes(items)
    elif hasattr(items, "read") and not hasattr(items, "__array__"):
        yield _from_file_object(items)
    elif hasattr(items, "__array__") and (array := _as_array(items)).dtype.kind not in "OUT":
        if array.dtype.kind == "S":
            raise OneshotError("An array of bytes drops their final zeros. Give a list of them.")
        yield from _arrays_in(array.copy() if reused else array, rank, in_list or hasattr(items, "detach"))
    elif isinstance(items, Iterable) and not isinstance(items, Mapping):
        items = np.asarray(items).tolist() if hasattr(items, "__array__") else items
        if rank == 1 and isinstance(items, Sequence) and items and all(isinstance(x, numbers.Real) for x in items):
            yield np.array(items, float)
            return
        for item in [items] if isinstance(items, str) else items:
            yield from _singles(item, rank, True, reused or not isinstance(items, Sequence))
    else:
        raise OneshotError(
            f"A picture is a path, an array, a PIL image, bytes or an open file, not {type(items).__name__}."
        )


def _from_file_object(file: Any) -> Picture | bytes:
    try:
        if getattr(file, "seekable", bool)():
            file.seek(0)  # As Pillow does: one that was just written stands at its end.
        content = file.read()
    except (OSError, ValueError, TypeError) as error:
        raise OneshotError(f"An open file cannot be read. It must be open in binary mode ({error}).") from error
    if not isinstance(content, bytes):
        raise OneshotError("An open file must be in binary mode, as open(path, 'rb') gives it.")
    return Picture(name, lambda: content) if isinstance(name := getattr(file, "name", None), str) else content


def _is_meant(path: Path, in_glob: bool) -> bool:
    """A glob brings in whatever lies beside the pictures."""
    if is_litter(path):
        return False
    if not in_glob or holds_many(path) or path.suffix.lower() in SUFFIXES:
        return True
    if not path.suffix:
        return path.name.lower() not in _DOCUMENTS
    try:
        if is_table(path):
            return bool(next(in_table(path)))
        with path.open("rb") as file:
            return bool(decoding.opened(file.read(2**24)))
    except Exception:  # Decoders meet other files with errors of every type.
        return False


def _without_litter(singles: Iterable[Any], in_glob: bool) -> Iterator[Any]:
    litter, kept = [], False
    for item in singles:
        if isinstance(item, Path) and not _is_meant(item, in_glob):
            litter.append(item)
        else:
            kept = True
            yield item
    if not kept:
        yield from litter  # With nothing else given, it was meant.
    elif litter:
        note(f"Passed over {len(litter)} file(s) that are not pictures, such as {min(litter)}.")


def find(items: Any, rank: int | None = None, *, as_classes: bool = False, each: bool = False) -> Iterator[Found]:
    """Every picture, in order. `rank` is the number of axes of one signal that is not a picture.

    With `as_classes`, a folder without pictures is an error. With `each`, so is a named file that is no picture.
    """
    for number, item in enumerate(_without_litter(_singles(items, rank), not each)):
        if isinstance(item, Picture):
            yield Found(item)
        elif isinstance(item, bytes):
            yield Found(Picture(f"bytes {number}", functools.partial(bytes, item)))
        elif not isinstance(item, Path):
            yield Found(Picture(f"{'image' if isinstance(item, Image.Image) else 'array'} {number}", item))
        elif is_table(item):
            yield from in_table(item)
        elif holds_many(item):
            for file in pictures_among(list_files(item), item, as_classes):
                yield Found(Picture(file.name, file.read), None, item, file.parts)
        else:
            yield Found(Picture(str(item), functools.partial(_read, item)), None, item)


def as_pictures(items: Any, rank: int | None = None) -> list[Picture]:
    return [found.picture for found in find(items, rank)]


def is_labelled_pair(items: Any) -> bool:
    """Whether a tuple is (pictures, labels), rather than two pictures or two vectors."""
    if not isinstance(items, tuple) or len(items) != 2:
        return False
    if any(isinstance(one, str | bytes) or not np.iterable(one) or not hasattr(one, "__len__") for one in items):
        return False
    if not all(map(len, items)):
        return False
    picture, label = (next(iter(_as_array(one) if hasattr(one, "__array__") else one)) for one in items)
    if isinstance(label, str | os.PathLike):
        return not (os.path.isfile(label) and Path(label).suffix.lower() in SUFFIXES)
    is_scalar = type(label) is not bytes and not isinstance(label, Image.Image) and np.size(label) == 1
    return is_scalar and not isinstance(picture, numbers.Number)
