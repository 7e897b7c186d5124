"""Plots that suit any model. Each draws on the matplotlib axes that it is given."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.ticker import PercentFormatter
from PIL import Image, ImageOps

from oneshot_jax.data.labels import NONE_OF_THESE
from oneshot_jax.evaluation import metrics
from oneshot_jax.evaluation.confusion import Confusion
from oneshot_jax.evaluation.episodes import EpisodeRunner
from oneshot_jax.evaluation.results import Exhibit, Row
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import printable

_TILE = 160


def plain(text: str) -> str:
    """Users' text, which matplotlib must not read as mathematics or hide for a leading underscore."""
    return printable(text).replace("$", r"\$").replace("_", "\N{ZERO WIDTH SPACE}_", text.startswith("_"))


def montage(
    axes: Axes,
    images: Sequence[Image.Image],
    across: int,
    captions: Sequence[str] = (),
    circles: Sequence[np.ndarray] = (),
    coloured: bool = True,
) -> None:
    """Pictures in a grid. `circles` are x, y and radius in units of the square root of a picture's area."""
    across = min(across, len(images))
    tile_height = int(_TILE * min(max(image.height / image.width for image in images), 1))
    step = _TILE + 8, tile_height + (14 + 5 * across if captions else 8)
    sheet = Image.new("RGB", (across * step[0], -(-len(images) // across) * step[1]), "white")
    for number, image in enumerate(images):
        left, top = number % across * step[0], number // across * step[1]
        method = Image.Resampling.NEAREST if max(image.size) < 48 else Image.Resampling.BICUBIC
        tile = ImageOps.contain(image.convert("RGB"), (_TILE, max(tile_height, 1)), method)
        sheet.paste(tile, (left, top))
        if captions:
            axes.text(left, top + tile.height + 3, plain(captions[number]), va="top", fontsize=7)
        for part, (x, y, radius) in enumerate(
            circles[number] * (tile.width * tile.height) ** 0.5 if len(circles) else ()
        ):
            axes.add_patch(
                Circle((left + x, top + y), radius, fill=False, color=f"C{part}" if coloured else "C1", lw=1.2)
            )
    axes.imshow(sheet)
    axes.set_axis_off()


def sample_pictures(axes: Axes, exhibit: Exhibit) -> None:
    """Three pictures each of some known classes."""
    known = exhibit.trained_on
    rows = np.array([rows[np.linspace(0, len(rows), 3, endpoint=False, dtype=int)] for rows in known.rows.values()])
    shown = rows[:: len(rows) // 8 + 1]
    montage(axes, [picture.image() for picture in known.at(shown.T.ravel())], len(shown))


def pair_verdicts(axes: Axes, exhibit: Exhibit) -> None:
    """The first pairs of the test, with what the model said of each."""
    episodes, images, captions = exhibit.episodes[:8], [], []
    for episode, scores in zip(episodes, EpisodeRunner().scores(exhibit.scorer, episodes), strict=True):
        for query in (0, -1):
            pair = Image.new("RGB", (130, 64), "grey")
            for left, picture in ((0, episode.examples[0][0]), (66, episode.queries[query])):
                pair.paste(picture.image().resize((64, 64)), (left, 0))
            same = float(metrics.sigmoid(scores[query, 0]))
            verdict = f"same, {same:.1%}" if same > 0.5 else f"different, {1 - same:.1%}"
            images.append(pair)
            captions.append(verdict + ("" if (same > 0.5) == (episode.truth[query] == 0) else " (wrong)"))
    montage(axes, images, 4, captions)


def reliability(axes: Axes, rows: Mapping[str, Row]) -> None:
    axes.plot([0, 1], [0, 1], color="0.8")
    for name, row in rows.items():
        pooled = trees.concatenate(row.outcomes)
        claimed, observed, _ = metrics.reliability(pooled.probability, pooled.happened).T
        axes.plot(claimed, observed, "o-", label=f"{plain(name)} (ECE {row.calibration_error:.3f})")
    axes.set(xlabel="probability claimed", ylabel="share that came true")
    axes.legend()


def confusion_matrix(axes: Axes, confusion: Confusion) -> None:
    """Of the labels that occur, shaded by each true label's share of answers."""
    shown = np.flatnonzero(confusion.counts.any(0) | confusion.counts.any(1))
    counts = confusion.counts[np.ix_(shown, shown)]
    labels = [plain((confusion.labels[number] or NONE_OF_THESE)[-24:]) for number in shown.tolist()]
    axes.imshow(counts / np.maximum(counts.sum(1, keepdims=True), 1), cmap="Blues", vmin=0, vmax=1.6)
    if len(labels) <= 30:
        size = min(130 / len(labels), 9)
        axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=size)
        axes.set_yticks(range(len(labels)), labels, fontsize=size)
        for row, column in np.argwhere(counts).tolist():
            axes.text(column, row, counts[row, column], ha="center", va="center", fontsize=size)
    axes.set(xlabel="answer", ylabel="true label")


def roc_curves(axes: Axes, rows: Mapping[str, Row]) -> None:
    """For yes-or-no protocols, with all repeats pooled."""
    for name, row in rows.items():
        pooled = trees.concatenate(row.outcomes)
        axes.plot(*metrics.roc(pooled.probability, pooled.happened), label=plain(name))
    axes.set(xlabel="false alarms", ylabel="hits")
    axes.legend(loc="lower right")


def error_curves(
    axes: Axes, curves: Mapping[str, Sequence[Row]], key: str | Sequence[str], xlabel: str = ""
) -> None:
    """Error, with its 95% interval, against a swept setting. With several keys, each row has one of them."""
    keys, ticks = [key] if isinstance(key, str) else key, []
    for name, rows in curves.items():
        points = [(next(row.settings[k] for k in keys if k in row.settings), row) for row in rows]
        numeric = all(isinstance(value, int | float) for value, _ in points)
        points = (
            sorted(points, key=lambda point: point[0]) if numeric else [(plain(str(v)), row) for v, row in points]
        )
        values, (errors, low, high) = (
            [v for v, _ in points],
            np.array([[r.error, *r.interval] for _, r in points]).T,
        )
        axes.errorbar(values, errors, [errors - low, high - errors], fmt="o-", capsize=2, ms=4, label=plain(name))
        ticks += values if numeric else []
    if ticks and min(ticks) > 0 and max(ticks) >= 16 * min(ticks):
        axes.set_xscale("log")
        axes.set_xticks(sorted(set(ticks)), [f"{tick:g}" for tick in sorted(set(ticks))])
        axes.minorticks_off()
    axes.set(xlabel=xlabel or plain(keys[0]), ylabel="error", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend()
