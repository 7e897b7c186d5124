"""Pictures with the boxes and parts that were found in them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from oneshot_jax.data.pictures import Picture, within
from oneshot_jax.model import Plots
from oneshot_jax.recognition.finding import Detection
from oneshot_jax.report.page import Section
from oneshot_jax.runtime.errors import printable

_MOST_PICTURES, _MOST_BOXES, _SIDE = 60, 20, 640


def _draw(axes: Axes, found: Sequence[Detection], labels: Sequence[str]) -> None:
    image, (width, height) = found[0].picture.image().convert("RGB"), found[0].picture.size
    axes.imshow(within(image, (_SIDE, _SIDE)), extent=(0, width, height, 0))
    axes.set_axis_off()
    for one in reversed(found[:_MOST_BOXES]):
        colour, corner = matplotlib.colormaps["tab10"](labels.index(one.label) % 10), one.box[:2]
        axes.add_patch(Rectangle(corner, *one.box.size, fill=False, edgecolor=colour, linewidth=2))
        is_seen = one.parts[:, 2] > 0.5
        hues = matplotlib.colormaps["turbo"](np.linspace(0, 1, len(is_seen)))
        x, y = one.parts[is_seen, :2].T
        axes.scatter(x, y, s=16, c=hues[is_seen], edgecolors="white", linewidths=0.5)
        caption, plate = f"{printable(one.label)} {one.probability:.2f}", {"color": colour, "pad": 1}
        axes.text(*corner, caption, color="white", va="bottom", bbox=plate, parse_math=False)


def of_detections(found: Sequence[Detection], pictures: Sequence[Picture], labels: Sequence[str]) -> list[Section]:
    by_picture = defaultdict(list)
    for one in found:
        by_picture[one.path].append(one)
    shown = list(by_picture)[:_MOST_PICTURES]
    plots: Plots = {printable(path): partial(_draw, found=by_picture[path], labels=labels) for path in shown}
    text = [
        f"{len(found):,} instance(s) in {len(by_picture):,} picture(s)."
        + f" The first {len(shown)} pictures are drawn." * (len(shown) < len(by_picture)),
        "The dots are the parts that were matched. A part of a thing has the same colour in every picture.",
    ]
    table = [{heading: printable(cell) for heading, cell in one.as_text().items()} for one in found]
    empty = [{"picture": printable(picture.name)} for picture in pictures if picture.name not in by_picture]
    sections = [Section("Pictures", text, plots=plots), Section("Instances", table=table)]
    return sections + [Section("Nothing found", table=empty)] * bool(empty)
