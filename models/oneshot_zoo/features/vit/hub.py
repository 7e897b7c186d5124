"""Downloading checkpoints from Hugging Face, into its cache."""

import io
import json
import shutil
from pathlib import Path

lazy import huggingface_hub
lazy from huggingface_hub import constants, file_download, utils

from oneshot_jax.runtime.files import write_atomically
from oneshot_zoo.features.vit.checkpoints import ALIGNMENT, CONFIG, WEIGHTS

_VISION = "vision_model."


def _folder(name: str, kind: str, revision: str) -> Path:
    return Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", kind, revision)


def _cached(name: str, revision: str) -> Path | None:
    """The hub's client takes a tenth of a second to import, and the layout of its cache is public."""
    folders = (_folder(name, kind, revision) for kind in ("vision", "snapshots"))
    return next((one for one in folders if (one / CONFIG).is_file() and (one / WEIGHTS).is_file()), None)


def _vision_only(name: str, revision: str) -> bytes:
    """The file from the vision network on. A text network, three times the size, comes before."""
    arrays = huggingface_hub.parse_safetensors_file_metadata(name, WEIGHTS, revision=revision).tensors
    start = min((array.data_offsets[0] for key, array in arrays.items() if key.startswith(_VISION)), default=0)
    end = max(array.data_offsets[1] for array in arrays.values())
    wanted = {
        key: {"dtype": array.dtype, "shape": array.shape, "data_offsets": [at - start for at in array.data_offsets]}
        for key, array in arrays.items()
        if array.data_offsets[0] >= start
    }
    header, content = json.dumps(wanted).encode(), io.BytesIO()
    header += b" " * (-(8 + len(header)) % ALIGNMENT)
    content.write(len(header).to_bytes(8, "little") + header)
    url = huggingface_hub.hf_hub_url(name, WEIGHTS, revision=revision)
    size = huggingface_hub.get_hf_file_metadata(url).size or 0
    # If the server cannot skip, this starts again and writes the whole file, which serves as well.
    file_download.http_get(
        url,
        content,
        resume_size=size - end + start,
        expected_size=size,
        headers=utils.build_hf_headers(),
        displayed_filename=name,
    )
    return content.getvalue()


def download(name: str, revision: str | None, has_text: bool) -> Path:
    """A folder with the config and the weights. The hub is asked only for what is not there yet."""
    if revision and (folder := _cached(name, revision)):
        return folder
    config = huggingface_hub.try_to_load_from_cache(name, CONFIG, revision=revision)
    config = config if isinstance(config, str) else huggingface_hub.hf_hub_download(name, CONFIG, revision=revision)
    # A snapshot's folder is named for its commit, and both files must come from the same one.
    revision = Path(config).parent.name
    if folder := _cached(name, revision):
        return folder
    if not has_text:
        return Path(huggingface_hub.hf_hub_download(name, WEIGHTS, revision=revision)).parent
    (folder := _folder(name, "vision", revision)).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(config, folder / CONFIG)
    write_atomically(folder / WEIGHTS, _vision_only(name, revision))
    return folder
