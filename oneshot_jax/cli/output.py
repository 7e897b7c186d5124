"""What commands print. Users' text is never read as markup or as terminal codes."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

lazy from rich.cells import cell_len

from oneshot_jax.cli import machines
from oneshot_jax.runtime.errors import note, printable
lazy from oneshot_jax.report import reports


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))


def print_json_list(items: Iterable[Any]) -> None:
    """An item at a time: thousands of queries against thousands of classes do not fit in memory as text."""
    sys.stdout.write("[")
    for number, item in enumerate(items):
        sys.stdout.write(",\n" * bool(number) + json.dumps(item, allow_nan=False))
    print("]")


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    if not rows:
        return

    lines = [[printable(cell) for cell in line] for line in (rows[0], *(row.values() for row in rows))]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(
            "  ".join(
                cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
            ).rstrip()
        )


def write_report(name: str, path: Path | None, *results: Any) -> None:
    """By `NAME_report` of `report.reports`, if a page was asked for."""
    if path and machines.is_first():
        getattr(reports, f"{name}_report")(*results, path)
        note(f"Wrote {path}.")
