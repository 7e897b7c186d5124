"""Short tables for notebooks. Users' text is escaped."""

import base64
import html
from collections.abc import Callable, Mapping, Sequence

from oneshot_jax.runtime.errors import printable

Cells = Mapping[str, str | bytes]
"""A row, by column heading. Bytes are a PNG or JPEG."""

_MOST_ROWS = 20


def embedded(picture: bytes) -> str:
    return f"data:image/{'png' if picture[1:4] == b'PNG' else 'jpeg'};base64,{base64.b64encode(picture).decode()}"


def _cell(content: str | bytes) -> str:
    if isinstance(content, bytes):
        return f'<img alt="" src="{embedded(content)}">' if content else ""
    return html.escape(printable(content))


def html_table[T](caption: str, items: Sequence[T], cells: Callable[[T], Cells]) -> str:
    """A row for each of the first items."""
    rows = [cells(item) for item in items[:_MOST_ROWS]]
    headings = list(dict.fromkeys(heading for row in rows for heading, content in row.items() if content))
    lines = ["".join(f"<th>{_cell(heading)}</th>" for heading in headings)]
    lines += ["".join(f"<td>{_cell(row.get(heading, ''))}</td>" for heading in headings) for row in rows]
    table = "".join(f"<tr>{line}</tr>" for line in lines)
    more = f"<p>and {len(items) - len(rows):,} more</p>" * (len(items) > len(rows))
    # These classes keep dollar signs from being typeset as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{_cell(caption)}</p><table>{table}</table>{more}</div>'
