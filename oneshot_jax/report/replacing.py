"""Which files a page may take the place of."""

from pathlib import Path

from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.files import PathLike, check_writable

_FOOTER = b"<summary>Settings and versions</summary>"


def check_replaceable(path: PathLike) -> None:
    """Only an earlier report. Any other page is somebody's work."""
    check_writable(path)
    if (file := Path(path)).is_file() and (content := file.read_bytes()) and _FOOTER not in content:
        raise OneshotError(f"{path} exists and is not a report, so it will not be replaced.")
