"""Folders and archives as one kind of thing: relative paths, each with a way to read it.

Archives are read in place and never unpacked, so none can write anywhere.
"""

import contextlib
import functools
import io
import os
import tarfile
import threading
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from oneshot_jax.data.pictures import SUFFIXES
from oneshot_jax.runtime import limits
from oneshot_jax.runtime.errors import OneshotError

_SMALL_ARCHIVE = 64 * 10**6
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", ".ipynb_checkpoints", "icon\r"}
# zipfile raises RuntimeError for a password or an unknown method, and ValueError for a misencoded name.
_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class File(NamedTuple):
    parts: tuple[str, ...]
    """The path below the folder or archive."""
    name: str
    """What messages and results call it."""
    read: Callable[[], bytes]

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.parts[-1])[1].lower()


def check_exists(path: Path, remedy: str = "") -> None:
    try:
        path.stat()
    except FileNotFoundError:
        raise OneshotError(f"{path}: no such file or folder. {remedy}".rstrip()) from None
    except OSError as error:
        raise OneshotError(f"{path}: {error.strerror}.") from error


def list_files(path: Path, archive_patterns: Sequence[str] = ()) -> list[File]:
    """Everything in a folder or zip but system litter, in a fixed order.

    A folder that holds zips matching `archive_patterns`, or zips and no pictures, stands for those zips.
    """
    check_exists(path)
    if not path.is_dir():
        return _tidy(_zip_files(path))
    archives = sorted({found for pattern in archive_patterns for found in path.glob(pattern)})
    if not archives:
        files = _tidy(list(_folder_files(path)))
        archives = [Path(file.name) for file in files if file.suffix == ".zip" and len(file.parts) == 1]
        if not archives or any(file.suffix in SUFFIXES for file in files):
            return files
    if len(archives) == 1:
        return list_files(archives[0])
    return [file._replace(parts=(a.stem, *file.parts)) for a in archives for file in list_files(a)]


def _is_litter(part: str) -> bool:
    return part.startswith(".") or part.lower() in _LITTER


def is_litter(path: Path) -> bool:
    """For a path given by name. Hidden folders above it are the user's own choice."""
    whole = Path(os.path.abspath(path))
    return _is_litter(whole.name) or any(part.lower() in _LITTER for part in whole.parts)


def normalised(name: str) -> str:
    """macOS stores accents decomposed; the same name must be the same label everywhere."""
    return unicodedata.normalize("NFC", name)


def _tidy(files: list[File]) -> list[File]:
    named = (file._replace(parts=tuple(map(normalised, file.parts))) for file in files)
    return sorted(named, key=lambda file: file.parts)


def _folder_files(root: Path) -> Iterator[File]:
    def refuse(error: OSError) -> None:
        raise OneshotError(f"{error.filename}: {error.strerror}.")

    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        parents = here.relative_to(root).parts
        # A link back to a folder that led here would be walked for ever.
        route = [folder.resolve() for folder in (here, *here.parents[: len(parents)])]
        subfolders[:] = [
            name
            for name in subfolders
            if not _is_litter(name) and not any(step.is_relative_to((here / name).resolve()) for step in route)
        ]
        for name in names:
            if not _is_litter(name):
                yield File((*parents, name), str(here / name), (here / name).read_bytes)


def _zip_files(path: Path) -> list[File]:
    try:
        archive = zipfile.ZipFile(path)
    except _ARCHIVE_ERRORS as error:
        raise OneshotError(f"{path}: not a folder or a readable zip ({error}).") from error
    members = [member for member in archive.infolist() if not member.is_dir()]
    if any(member.flag_bits & 1 for member in members):
        raise OneshotError(f"{path}: has a password. Unpack it first.")
    limits.ARCHIVE.check(total := sum(member.file_size for member in members), str(path))
    limits.MEMORY.check(max((member.file_size for member in members), default=0), str(path))
    lock = threading.Lock()

    def read(member: zipfile.ZipInfo) -> bytes:
        with lock:
            return archive.read(member)

    # A picture is read for its digest and again to decode, and `zipfile` holds up the other threads.
    kept = functools.cache(read) if total < _SMALL_ARCHIVE else read
    files = _members(str(path), [(_zip_name(m), functools.partial(kept, m)) for m in members])
    tars = [file for file in files if file.parts[-1].endswith(".tar.gz")]
    # Caltech-101 is published as a tarball inside a zip.
    return _tar_files(tars[0]) if len(tars) == 1 and not any(f.suffix in SUFFIXES for f in files) else files


def _zip_name(member: zipfile.ZipInfo) -> str:
    if not member.flag_bits & 0x800:
        # macOS writes UTF-8 names without setting the flag that says so.
        with contextlib.suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def _tar_files(file: File) -> list[File]:
    members: list[tuple[str, Callable[[], bytes]]] = []
    held = 0
    try:
        with tarfile.open(fileobj=io.BytesIO(file.read())) as archive:
            for member in archive:
                held += member.size
                limits.MEMORY.check(held, file.name, "Unpack it first.")
                if member.isfile() and (content := archive.extractfile(member)):
                    members.append((member.name, functools.partial(bytes, content.read())))
    except _ARCHIVE_ERRORS as error:
        raise OneshotError(f"{file.name}: not a readable archive ({error}).") from error
    return _members(file.name, members)


def _members(archive: str, members: list[tuple[str, Callable[[], bytes]]]) -> list[File]:
    """An archive's files, less litter and the one folder that may wrap them."""
    files = []
    for name, read in members:
        # `zip -r a.zip ../set` keeps the dots, and unzip drops them.
        parts = tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))
        if parts and not any(map(_is_litter, parts)):
            files.append(File(parts, f"{archive}/{'/'.join(parts)}", read))
    content = [file for file in files if file.suffix in SUFFIXES] or files
    tops = {file.parts[0] if len(file.parts) > 1 else None for file in content}
    if len(tops) != 1 or None in tops:
        return files
    return [f._replace(parts=f.parts[1:]) if f.parts[0] in tops else f for f in files]
