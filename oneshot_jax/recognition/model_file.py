"""A saved model's container: safetensors arrays, with a JSON header as metadata. No JAX is needed here."""

import contextlib
import json
import os
import sys
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
lazy import fcntl

import numpy as np
import safetensors.numpy

from oneshot_jax.config import shipped
from oneshot_jax.recognition.migrations import FORMAT, Arrays, Header, migrate
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.files import PathLike, write_atomically

Revisions = dict[str, int]
"""By real path, the checksum that a file had when a model was last read from it or written to it."""


class ChangedMeanwhile(OneshotError):
    """Saving would undo what another writer has saved."""


def _checksum(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> int:
    total = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, total)
    return total


@contextlib.contextmanager
def _only_writer(folder: Path) -> Iterator[None]:
    """The folder is locked, since the file is about to be replaced and a lock file would be left behind."""
    with contextlib.ExitStack() as held:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):  # Some network file systems cannot.
                held.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _metadata(path: PathLike) -> Header:
    """Empty unless the file is a saved model."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return dict(json.loads(file.metadata()[shipped.METADATA_KEY]))
    except OSError, safetensors.SafetensorError, ValueError, KeyError, TypeError:
        return {}


def labels_in(path: PathLike) -> list[str]:
    return [label for label, *_ in _metadata(path).get("examples", ())]


def write(path: PathLike, header: Header, arrays: Arrays, revisions: Revisions | None = None) -> None:
    """Replaces only a saved model and, if `revisions` knows the file, only that revision of it."""
    metadata = {"format": FORMAT, "checksum": (checksum := _checksum(header, arrays)), **header}
    content = safetensors.numpy.save(arrays, {shipped.METADATA_KEY: json.dumps(metadata)})
    real, revisions = os.path.realpath(path), {} if revisions is None else revisions
    with _only_writer(Path(real).parent):
        shipped.check_replaceable(path)
        if real in revisions and _metadata(real).get("checksum") not in (None, revisions[real]):
            raise ChangedMeanwhile(
                f"{path} has changed since this model was read from it, and saving would undo that change. "
                "Load it again and repeat yours, or save to another file."
            )
        write_atomically(path, content)
        revisions[real] = checksum


def read(name: PathLike, revisions: Revisions | None = None) -> tuple[Header, Arrays]:
    """The header and arrays of a file, or of a shipped model, in the current format. Adds to `revisions`."""
    if (str(name).lower().endswith(".toml") or str(name) in shipped.configs()) and not shipped.is_model(name):
        raise OneshotError(f"{name}: a config, where a saved model is needed. `fit` makes one from it.")
    path = shipped.find(name, shipped.fitted_models(), "model")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if shipped.METADATA_KEY not in (metadata := file.metadata() or {}):
                raise OneshotError(f"{name}: a safetensors file, but not a saved oneshot model.")
            header = json.loads(metadata[shipped.METADATA_KEY])
            if (version := header.pop("format")) > FORMAT:
                raise OneshotError(
                    f"{name}: saved in format {version}, which is newer than this version's {FORMAT}. "
                    "Upgrade oneshot_jax."
                )
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if (checksum := header.pop("checksum")) != _checksum(header, arrays):
            raise OneshotError(f"{name}: the saved model is damaged (its checksum is wrong).")
        migrate(version, header, arrays)
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        fault = "the saved model is cut short or damaged" if shipped.is_ours(path) else "not a saved oneshot model"
        raise OneshotError(f"{name}: {fault} ({error}).") from error
    except OSError as error:
        raise OneshotError(f"{name}: cannot be read ({error}).") from error
    if revisions is not None:
        revisions[os.path.realpath(path)] = checksum
    return header, arrays
