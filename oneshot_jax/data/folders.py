"""Folders and archives as one kind of thing: relative paths, each with a way to read it.

Archives are read in place and never unpacked, so none can write anywhere.
"""

import functools
import io
import os
import re
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple
lazy import lzma

from oneshot_jax.data.labels import normalised
from oneshot_jax.data.pictures import SUFFIXES
from oneshot_jax.runtime import limits
from oneshot_jax.runtime.errors import OneshotError

_ARCHIVE_SUFFIX = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz|zst))?)$", re.IGNORECASE)
_SMALL_ARCHIVE = 64 * 10**6
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", ".ipynb_checkpoints", "icon\r"}
_LITTER |= {"$recycle.bin", "#recycle", "system volume information", "lost+found"}
# zipfile raises RuntimeError for a password or an unknown method, and ValueError for a misencoded name.
_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class File(NamedTuple):
    parts: tuple[str, ...]
    """The path below the folder or archive. An empty folder stands as a file in it, with no name."""
    name: str
    """What messages and results call it."""
    read: Callable[[], bytes]

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.parts[-1])[1].lower()

    @property
    def is_empty_folder(self) -> bool:
        return not self.parts[-1]


def check_exists(path: Path, remedy: str = "") -> None:
    try:
        path.stat()
    except FileNotFoundError:
        raise OneshotError(f"{path}: no such file or folder. {remedy}".rstrip()) from None
    except OSError as error:
        raise OneshotError(f"{path}: {error.strerror}.") from error


def list_files(path: Path, archive_patterns: Sequence[str] = ()) -> list[File]:
    """Everything in a folder or archive but system litter, in a fixed order.

    A folder that holds archives matching `archive_patterns`, or archives and no pictures, stands for those.
    """
    check_exists(path)
    if not path.is_dir():
        is_tar = is_archive(path) and path.suffix.lower() != ".zip"
        return _tidy(_tar_files(str(path), lambda: path.open("rb")) if is_tar else _zip_files(path))
    archives = sorted({found for pattern in archive_patterns for found in path.glob(pattern)})
    if not archives:
        files = _tidy(list(_folder_files(path)))
        archives = [Path(file.name) for file in files if len(file.parts) == 1 and is_archive(Path(file.name))]
        if not archives or any(file.suffix in SUFFIXES for file in files):
            return files
    if len(archives) == 1:
        return list_files(archives[0])
    return [file._replace(parts=(without_suffix(a.name), *file.parts)) for a in archives for file in list_files(a)]


def _is_litter(part: str) -> bool:
    return part.startswith(".") or part.lower() in _LITTER


def is_litter(path: Path) -> bool:
    """For a path given by name. Hidden folders above it are the user's own choice."""
    whole = Path(os.path.abspath(path))
    return _is_litter(whole.name) or any(part.lower() in _LITTER for part in whole.parts)


def is_archive(path: Path) -> bool:
    return bool(_ARCHIVE_SUFFIX.search(path.name)) and not path.is_dir()


def without_suffix(name: str) -> str:
    return name[: found.start()] if (found := _ARCHIVE_SUFFIX.search(name)) else os.path.splitext(name)[0]


def archive_members(path: Path) -> dict[str, File]:
    """By the names that results give them."""
    return {file.name: file for file in list_files(path)} if path.exists() else {}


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
        if parents and not subfolders and all(map(_is_litter, names)):
            yield File((*parents, ""), folder, bytes)
        for name in names:
            if not _is_litter(name):
                yield File((*parents, name), str(here / name), (here / name).read_bytes)


def _zip_files(path: Path) -> list[File]:
    try:
        archive = zipfile.ZipFile(path)
    except _ARCHIVE_ERRORS as error:
        raise OneshotError(f"{path}: not a folder or a readable zip ({error}).") from error
    # Some programs encode a folder's name unlike its files', which would make it look empty.
    members = [
        member for member in archive.infolist() if not member.is_dir() or _zip_name(member) == member.filename
    ]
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
    if len(tars) == 1 and not any(file.suffix in SUFFIXES for file in files):
        return _tar_files(tars[0].name, lambda: io.BytesIO(tars[0].read()))
    return files


def _zip_name(member: zipfile.ZipInfo) -> str:
    """A name in a legacy encoding keeps its bytes, as it would on disk, and is refused as a label."""
    if member.flag_bits & 0x800 or member.filename != member.orig_filename.replace(os.sep, "/"):
        return member.filename  # Declared as UTF-8, by the flag or in an extra field.
    # macOS writes UTF-8 names without setting the flag that says so.
    return member.filename.encode("cp437").decode(errors="surrogateescape")


def _tar_files(name: str, opened: Callable[[], BinaryIO]) -> list[File]:
    """A tarball can only be read from its start, so its files are held in memory."""
    members: list[tuple[str, Callable[[], bytes]]] = []
    held = 0
    try:
        with opened() as file, tarfile.open(fileobj=file, encoding="utf-8") as archive:
            for member in archive:
                held += member.size
                limits.MEMORY.check(held, name, "Unpack it first.")
                if member.isdir():
                    members.append((f"{member.name}/", bytes))
                elif (member.isfile() or member.islnk()) and (content := archive.extractfile(member)):
                    members.append((member.name, functools.partial(bytes, content.read())))
    except (*_ARCHIVE_ERRORS, KeyError, lzma.LZMAError) as error:
        raise OneshotError(f"{name}: not a readable archive ({error}).") from error
    return _members(name, members)


def _members(archive: str, members: list[tuple[str, Callable[[], bytes]]]) -> list[File]:
    """An archive's files, less litter and the one folder that may wrap them. Folders' names end in a slash."""
    files: list[File] = []
    folders: list[File] = []
    for name, read in members:
        # `zip -r a.zip ../set` keeps the dots, and unzip drops them.
        parts = tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))
        if parts and not any(map(_is_litter, parts)):
            (folders if name.endswith(("/", "\\")) else files).append(
                File(parts, f"{archive}/{'/'.join(parts)}", read)
            )
    filled = {file.parts[:depth] for file in files + folders for depth in range(len(file.parts))}
    files += [folder._replace(parts=(*folder.parts, "")) for folder in folders if folder.parts not in filled]
    content = [file for file in files if file.suffix in SUFFIXES] or files
    tops = {file.parts[0] if len(file.parts) > 1 else None for file in content}
    if len(tops) != 1 or None in tops:
        return files
    return [f._replace(parts=f.parts[1:]) if f.parts[0] in tops else f for f in files]
