"""Finding a network's weights: in a folder, in the Hugging Face cache, or on the hub."""

import contextlib
import functools
import os
import re
import zlib
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors

from oneshot_jax.runtime import cache, source_code, trees
from oneshot_jax.runtime.devices import resident
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.files import cache_folder
from oneshot_jax.runtime.threads import thread_map
from oneshot_zoo.features.vit import checkpoints, hub
from oneshot_zoo.features.vit.transformer import VisionTransformer


class _Release(NamedTuple):
    revision: str
    width: int
    registers: int = 0


DINOV2, SIGLIP = "facebook/dinov2-small", "google/siglip2-base-patch16-224"
_RELEASES = {
    DINOV2: _Release("ed25f3a31f01632728cabb09d1542f84ab7b0056", 384),
    "facebook/dinov2-base": _Release("f9e44c814b77203eaa57a6bdbbd535f21ede1415", 768),
    "facebook/dinov2-with-registers-small": _Release("0d9846e56b43a21fa46d7f3f5070f0506a5795a9", 384, 4),
    SIGLIP: _Release("75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2", 768),
}
_FILES = (checkpoints.CONFIG, checkpoints.WEIGHTS)
_SOURCE = source_code.as_imported(__name__)


def _variable(family: str) -> str:
    return f"ONESHOT_{family.upper()}"


def _download(name: str, family: str) -> Path:
    try:
        return hub.download(name, _RELEASES[name].revision if name in _RELEASES else None, family == "siglip")
    except OneshotError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise OneshotError(
            f"The weights '{name}' are not a folder, are not cached, and could not be downloaded ({cause}). "
            f"Connect once, or put {' and '.join(_FILES)} from https://huggingface.co/{name} in a folder and "
            f"name it in the config's features.weights or the environment variable {_variable(family)}."
        ) from error


def locate(weights: str, family: str) -> Path:
    folder = Path(weights)
    if not folder.is_dir() and re.fullmatch(r"\w[\w.-]*/[\w.-]+", weights):
        return _download(weights, family)
    if not folder.is_dir():
        raise OneshotError(f"{folder}: the weights must be a folder that holds {' and '.join(_FILES)}.")
    if missing := [file for file in _FILES if not (folder / file).is_file()]:
        raise OneshotError(f"{folder}: the weights folder lacks {' and '.join(missing)}.")
    return folder


@contextlib.contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, OSError, safetensors.SafetensorError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise OneshotError(f"{folder}: not usable as a network's weights: {fault}.") from error


def _chosen(weights: str, family: str) -> Path:
    """The environment's folder stands in for any weights, except a release that it plainly does not hold."""
    if not (named := os.environ.get(_variable(family))):
        return locate(weights, family)
    with _reading(folder := locate(named, family)):
        config = checkpoints.read_config(folder)
    held = config["hidden_size"], config.get("num_register_tokens", 0)
    return locate(weights, family) if weights in _RELEASES and _RELEASES[weights][1:] != held else folder


@functools.lru_cache(maxsize=2)
def _load(
    folder: Path, family: str, size: int, arithmetic: str, stamp: Hashable
) -> tuple[VisionTransformer, np.ndarray]:
    with _reading(folder):
        if (config := checkpoints.read_config(folder))["family"] != family:
            raise OneshotError(f"{folder}: these weights need features.kind = '{config['family']}'.")
        arrays = checkpoints.read_arrays(folder)
        checksums = cache.kept(
            cache_folder("features") / trees.digest(_SOURCE, repr((str(folder.resolve()), stamp))),
            np.ndarray,
            lambda: np.fromiter(thread_map(lambda name: zlib.crc32(arrays[name].data), sorted(arrays)), np.uint32),
        )
        return resident(checkpoints.build(config, arrays, size)).with_arithmetic(arithmetic), checksums


def load(weights: str, family: str, size: int, arithmetic: str = "float32") -> tuple[VisionTransformer, np.ndarray]:
    """The network for pictures of this side, and checksums that tell its weights from any others."""
    folder = _chosen(weights, family)
    # Unlike the time of modification, that of the last change cannot be set back.
    stamp = tuple(
        (own.st_size, own.st_mtime_ns, own.st_ctime_ns) for own in map(os.stat, map(folder.joinpath, _FILES))
    )
    return _load(folder, family, size, arithmetic, stamp)
