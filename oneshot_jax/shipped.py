"""Configs and fitted models that come with the package and go by bare names."""

import os
from pathlib import Path

from oneshot_jax.errors import OneshotError, suggestion
from oneshot_jax.files import PathLike

_PACKAGE = Path(__file__).parent
# A wheel holds the folder inside the package; a checkout, beside it.
_FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.toml"))}


def fitted_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.safetensors"))}


def find(name: PathLike, shipped: dict[str, Path], what: str) -> Path:
    """A file of that name wins over a shipped one."""
    if os.path.isfile(name):
        return Path(name)
    if str(name) not in shipped:
        if os.path.isdir(name):
            raise OneshotError(f"{name}: a folder, where a {what} is needed.")
        raise OneshotError(f"{name}: no such file or shipped {what}. {suggestion(str(name), shipped)}")
    return shipped[str(name)]
