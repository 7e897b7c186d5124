"""A saved model's container: safetensors arrays, with a JSON header as metadata. No JAX is needed here."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from oneshot_jax.config import shipped
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.files import PathLike, write_atomically

FORMAT = 1


def _checksum(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> int:
    total = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, total)
    return total


def write(path: PathLike, header: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> None:
    metadata = {"format": FORMAT, "checksum": _checksum(header, arrays), **header}
    write_atomically(path, safetensors.numpy.save(arrays, {shipped.METADATA_KEY: json.dumps(metadata)}))


def read(name: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and arrays of a file, or of a shipped model."""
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
        if header.pop("checksum") != _checksum(header, arrays):
            raise OneshotError(f"{name}: the saved model is damaged (its checksum is wrong).")
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        fault = "the saved model is cut short or damaged" if shipped.is_ours(path) else "not a saved oneshot model"
        raise OneshotError(f"{name}: {fault} ({error}).") from error
    except OSError as error:
        raise OneshotError(f"{name}: cannot be read ({error}).") from error
    return header, arrays
