"""CSV files of paths and labels: read as spreadsheets save them, and written so that labels stay text."""

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from oneshot_jax.data.boxes import Box, as_box
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.files import PathLike, check_writable, write_atomically

SUFFIXES = (".csv", ".tsv")
_MOST_TITLE_LINES = 50
_OTHER_BOX_COLUMNS = {"xmin", "x_min", "x1", "bbox", "box"}
_FAILED_FORMULA = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")
# What a spreadsheet would run as a formula, or turn into another number, a date or a truth value.
_NOT_KEPT_AS_TEXT = re.compile(
    r"""'*(
      \s*[=+\-@].* | [\t\r].*
    | (?!(0|[1-9]\d{0,10})$) [($]?\d[\d\ .,:/\-]*(e[+-]?\d+|[%)])?
    | ( jan(uary)? | feb(ruary)? | mar(ch)? | apr(il)? | may | june? | july? | aug(ust)? | sept?(ember)?
      | oct(ober)? | (nov|dec)(ember)? ) [\ \-]?\d{1,4}
    | true | false
    )""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


class Listed(NamedTuple):
    """One row."""

    place: str
    """The file and the row's number, for messages."""
    path: str
    label: str | None
    """`None` if there is no such column."""
    box: Box | None


def _escaped(cell: str) -> str:
    return f"'{cell}" if _NOT_KEPT_AS_TEXT.fullmatch(cell) else cell


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NOT_KEPT_AS_TEXT.fullmatch(cell) else cell


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError as error:
        raise OneshotError(f"{path}: its encoding is not UTF-8. In Excel, save it as 'CSV UTF-8'.") from error
    except OSError as error:
        raise OneshotError(f"{path}: {error.strerror}.") from error


def _header(path: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """The number of the first line that names a column `path`, its delimiter and its names."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if "path" in (names := [cell.strip().casefold() for cell in cells]):
                return number, delimiter, names
    first = next((line.strip() for line in lines if line.strip()), "")
    raise OneshotError(f"{path}: needs a row that names the columns 'path' and 'label'. It begins: {first[:80]!r}.")


def _check_columns(path: Path, names: Sequence[str]) -> None:
    if twice := [name for name in ("path", "label", *Box._fields) if names.count(name) > 1]:
        raise OneshotError(f"{path}: has two columns named '{twice[0]}'.")
    lacking = [name for name in Box._fields if name not in names]
    if lacking and (len(lacking) < 4 or _OTHER_BOX_COLUMNS & set(names)):
        raise OneshotError(
            f"{path}: a box needs the columns left, top, right and bottom. '{lacking[0]}' is missing."
        )


def _box(cells: Mapping[str, str], place: str, delimiter: str) -> Box | None:
    if not any(sides := [cells.get(name, "") for name in Box._fields]):
        return None
    # Where commas part the cells, points are decimal. Elsewhere either mark may be, or may part thousands.
    for side in sides:
        if re.fullmatch(r"[1-9]\d{0,2}[,.]\d{3}", side) and (delimiter != "," or "," in side):
            raise OneshotError(f"{place}: '{side}' could have decimals or thousands. Write whole pixels.")
    return as_box([side.replace(",", ".") for side in sides], f"{place} ({cells['path']})")


def read_rows(path: Path) -> Iterator[Listed]:
    lines = io.StringIO(_text(path)).readlines()
    start, delimiter, names = _header(path, lines)
    _check_columns(path, names)
    rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    width, number = max(column for column, name in enumerate(names) if name) + 1, start + 1
    try:
        for number, row in enumerate(rows, start + 2):
            place, row = f"{path}, row {number}", [_unescaped(cell.strip()) for cell in row]
            if not any(row) or [cell.casefold() for cell in row] == names:
                continue
            if any(row[width:]):
                raise OneshotError(
                    f"{place}: has more cells than columns. Put quotes round a cell with a '{delimiter}'."
                )
            cells = dict.fromkeys(names, "") | dict(zip(names, row, strict=False))
            if _FAILED_FORMULA.fullmatch(cells.get("label", "")):
                raise OneshotError(f"{place}: the label is missing: its formula gave {cells['label']}.")
            if not cells["path"]:
                raise OneshotError(f"{place}: the path is missing.")
            yield Listed(place, cells["path"], cells.get("label"), _box(cells, place, delimiter))
    except csv.Error as error:
        raise OneshotError(f"{path}, row {number + 1}: a quote is not closed, or misplaced ({error}).") from error


def check_replaceable(path: PathLike, columns: Sequence[str], inputs: Sequence[str] = ()) -> None:
    """Results replace only earlier results: a file with all these columns. A sheet of labels is somebody's work."""
    check_writable(path)
    if os.path.realpath(path) in map(os.path.realpath, inputs):
        raise OneshotError(f"{path} is also an input, and may hold corrected labels, so it will not be replaced.")
    if os.path.isfile(path) and os.path.getsize(path):
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            if not set(columns) <= set(file.readline(10_000).strip().split(",")):
                raise OneshotError(f"{path} exists and is not a table of such results, so it will not be replaced.")


def write_rows(path: PathLike, rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """`columns` come first, then any others that rows have. Relative paths are made to start at the file."""
    check_replaceable(path, columns)
    text, folder = io.StringIO(), os.path.dirname(os.path.abspath(path))
    writer = csv.DictWriter(text, list(dict.fromkeys([*columns, *(name for row in rows for name in row)])))
    writer.writeheader()
    for row in rows:
        if not os.path.isabs(row["path"]) and os.path.lexists(Path(row["path"]).parts[0]):
            row = {**row, "path": os.path.relpath(row["path"], folder)}
        writer.writerow({name: _escaped(cell) if isinstance(cell, str) else cell for name, cell in row.items()})
    # Without a byte-order mark, Excel garbles accents.
    content = text.getvalue()
    write_atomically(path, content.encode("ascii" if content.isascii() else "utf-8-sig", "backslashreplace"))
