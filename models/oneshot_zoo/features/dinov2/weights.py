"""Finding DINOv2's weights: in a folder, in the Hugging Face cache, or on the hub."""

import functools
import json
import re
import zlib
from pathlib import Path

import numpy as np
import safetensors.numpy
lazy from huggingface_hub import hf_hub_download, try_to_load_from_cache

from oneshot_jax.runtime.devices import resident
from oneshot_jax.runtime.errors import OneshotError
from oneshot_zoo.features.dinov2.transformer import VisionTransformer

DEFAULT = "facebook/dinov2-small"
_REVISIONS = {DEFAULT: "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
_FILES = ("config.json", "model.safetensors")
FOLDER_VARIABLE = "ONESHOT_DINOV2"


def _download(name: str) -> Path:

    def one(file: str, revision: str | None) -> Path:
        # For a name that is not pinned, `hf_hub_download` alone would ask the hub at every run.
        cached = try_to_load_from_cache(name, file, revision=revision)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, file, revision=revision))

    try:
        # A snapshot's folder is named for its commit, and both files must come from the same one.
        snapshot = one(_FILES[0], _REVISIONS.get(name)).parent
        return one(_FILES[1], snapshot.name).parent
    except Exception as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise OneshotError(
            f"The weights '{name}' are not a folder, are not cached, and could not be downloaded ({cause}). "
            f"Connect once, or put {' and '.join(_FILES)} from https://huggingface.co/{name} in a folder and "
            f"name it in the config's features.weights or the environment variable {FOLDER_VARIABLE}."
        ) from error


def locate(weights: str) -> Path:
    folder = Path(weights)
    if not folder.is_dir() and re.fullmatch(r"\w[\w.-]*/[\w.-]+", weights):
        return _download(weights)
    if not folder.is_dir():
        raise OneshotError(f"{folder}: the weights must be a folder that holds {' and '.join(_FILES)}.")
    if missing := [file for file in _FILES if not (folder / file).is_file()]:
        raise OneshotError(f"{folder}: the weights folder lacks {' and '.join(missing)}.")
    return folder


@functools.lru_cache(maxsize=2)
def _load(folder: Path, size: int, stamp: tuple[int, ...]) -> tuple[VisionTransformer, np.ndarray]:
    try:
        config = json.loads((folder / _FILES[0]).read_bytes())
        weights = safetensors.numpy.load_file(folder / _FILES[1])
        if config["model_type"] != "dinov2" or config.get("use_swiglu_ffn"):
            raise ValueError("only the small, base and large DINOv2 models without registers are supported")
        if size % config["patch_size"]:
            raise OneshotError(f"features.size must be a multiple of {config['patch_size']}, not {size}.")
        weights = {name: array.astype(np.float32, copy=False) for name, array in weights.items()}
        checksums = np.array([zlib.crc32(weights[name].data) for name in sorted(weights)], np.uint32)
        return resident(VisionTransformer(weights, config, size)), checksums
    except (KeyError, TypeError, ValueError, OSError, safetensors.SafetensorError) as error:
        raise OneshotError(f"{folder}: not usable as DINOv2 weights ({error!r}).") from error


def load(weights: str, size: int) -> tuple[VisionTransformer, np.ndarray]:
    """The network for pictures of this side, and checksums that tell its weights from any others."""
    folder = locate(weights)
    return _load(folder, size, tuple((folder / file).stat().st_mtime_ns for file in _FILES))
