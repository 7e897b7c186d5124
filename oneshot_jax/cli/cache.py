"""`oneshot cache`."""

from typing import Annotated

from typer import Option
lazy from rich.filesize import decimal

from oneshot_jax.cli import options
from oneshot_jax.cli.output import print_json, print_table
from oneshot_jax.runtime import cache_files, limits
from oneshot_jax.runtime.errors import OneshotError, note, printable
from oneshot_jax.runtime.files import cache_folder
lazy from oneshot_jax.data.catalog import fetched_files


def _clear_data() -> None:
    for path in fetched_files():
        try:
            path.unlink()
        except OSError as error:
            raise OneshotError(f"Cannot delete {path}: {error.strerror}.") from error
        note(f"Deleted {path}.")


def cache(
    clear: Annotated[bool, Option("--clear", help="Delete all that can be recomputed.")] = False,
    clear_data: Annotated[bool, Option("--clear-data", help="Delete the data sets that were fetched.")] = False,
    json: options.Json = False,
) -> None:
    """Show what the cache holds, or clear it."""
    if clear:
        cache_files.clear()
    if clear_data:
        _clear_data()
    sizes = {part: [status.st_size for _, status in cache_files.entries(part)] for part in cache_files.RECOMPUTABLE}
    if clear and (left := sum(map(len, sizes.values()))):
        note(f"{left} files are left: they are read-only, or a running job has just written them.")
    sizes["data"] = [path.stat().st_size for path in fetched_files()]
    folder, limit = str(cache_folder("")), int(min(limits.CACHE.value(), 2**63))
    if json:
        parts = {part: {"files": len(each), "bytes": sum(each)} for part, each in sizes.items()}
        return print_json({"folder": folder, "limit": limit, "parts": parts})
    print_table(
        [{"part": part, "files": f"{len(each):,}", "size": decimal(sum(each))} for part, each in sizes.items()]
    )
    print(f"\nIn {printable(folder)}. All but the data is kept within {decimal(limit)} ({limits.CACHE.variable}).")
