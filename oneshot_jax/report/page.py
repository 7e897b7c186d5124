"""One page of text, tables and plots, with nothing outside the file."""

import io
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oneshot_jax.evaluation.results import versions
from oneshot_jax.model import Plots
from oneshot_jax.report.replacing import check_replaceable
from oneshot_jax.runtime.errors import printable
from oneshot_jax.runtime.files import PathLike, write_atomically
from oneshot_jax.runtime.notebook import embedded

_STYLE: Any = {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False, "font.size": 9}


@dataclass(frozen=True)
class Section:
    heading: str
    text: Sequence[str] = ()
    table: Sequence[Mapping[str, str | bytes]] = ()
    """Rows, by column heading. Bytes are a PNG or JPEG."""
    plots: Plots = field(default_factory=dict)


def rendered(plot: Callable[[Axes], None]) -> bytes:
    """A PNG."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A label in a script that the font lacks.
        figure, png = Figure(figsize=(6, 3.8), layout="constrained"), io.BytesIO()
        plot(figure.subplots())
        figure.savefig(png, format="png", dpi=130, bbox_inches="tight")
    return png.getvalue()


def write_page(path: PathLike, title: str, sections: Sequence[Section], settings: Any) -> None:
    check_replaceable(path)
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters |= {"rendered": rendered, "embedded": embedded}
    environment.tests["picture"] = lambda cell: isinstance(cell, bytes)
    record = json.dumps({"settings": settings, "versions": versions()}, indent=1, ensure_ascii=False)
    page = environment.get_template("page.html").render(title=printable(title), sections=sections, record=record)
    write_atomically(path, page.encode(errors="backslashreplace"))
