"""What a name refers to: a config or a saved model, in a file or shipped with the package."""

import os
from pathlib import Path

from oneshot_jax.runtime.errors import OneshotError, suggestion
from oneshot_jax.runtime.files import PathLike, check_writable

METADATA_KEY = "oneshot_jax"
_PACKAGE = Path(__file__).parents[1]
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


def _start(name: PathLike) -> bytes:
    try:
        with open(name, "rb") as file:
            return file.read(64)
    except OSError:
        return b""


def is_ours(path: PathLike) -> bool:
    """Whether a file begins as a saved model does, whatever is wrong with the rest."""
    return _start(path)[8:].startswith(b'{"__metadata__":{"%s"' % METADATA_KEY.encode())


def check_replaceable(path: PathLike) -> None:
    """A saved model replaces no other kind of file."""
    check_writable(path)
    if os.path.isfile(path) and os.path.getsize(path) and not is_ours(path):
        raise OneshotError(f"{path} exists and is not a saved model, so it will not be replaced.")


def is_model(name: PathLike) -> bool:
    """Whether a name that may be a config's is meant as a saved model's."""
    shipped_name = str(name) in fitted_models() and not os.path.isfile(name)
    return shipped_name or str(name).endswith(".safetensors") or is_ours(name)
