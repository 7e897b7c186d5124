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
lazy from oneshot_jax.runtime.machines import alone


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))


def print_json_list(items: Iterable[Any]) -> None:
    """An item at a time: thousands of queries against thousands of classes do not fit in memory as text."""
    opening = "["  # Not before there is an item, so that an early error prints nothing.
    for item in items:
        sys.stdout.write(opening + json.dumps(item, allow_nan=False))
        opening = ",\n"
    print("[]" if opening == "[" else "]")


def print_rows(columns: Mapping[str, Iterable[str]], rows: Iterable[Mapping[str, str]]) -> None:
    """A table, as its rows come. `columns` has, for each heading, the cells that decide its width."""
    widths = {name: max(cell_len(printable(cell)) for cell in (name, *cells)) for name, cells in columns.items()}

    def line(row: Mapping[str, str]) -> str:
        cells = ((printable(row.get(name, "")), width) for name, width in widths.items())
        return "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in cells).rstrip()

    for number, row in enumerate(rows):
        if not number:
            print(line({name: name for name in columns}))
        print(line(row))


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    print_rows({name: [row.get(name, "") for row in rows] for name in (rows[0] if rows else ())}, rows)


def write_report(name: str, path: Path | None, *results: Any) -> None:
    """By `NAME_report` of `report.reports`, if a page was asked for."""
    if path and machines.is_first():
        alone(lambda: getattr(reports, f"{name}_report")(*results, path))
        note(f"Wrote {path}.")
