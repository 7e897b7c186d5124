"""The chopping paper's figures. Each draws on the matplotlib axes that it is given."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from oneshot_jax.evaluation.results import Exhibit
from oneshot_jax.model import Plots
from oneshot_jax.report.plots import montage
from oneshot_jax.runtime import trees
from oneshot_zoo.features.edges.rectangles import EdgeRectangles, edges

_DIRECTIONS = ("right", "down and right", "down", "down and left")


def edge_types(axes: Axes, grey: np.ndarray) -> None:
    """Figure 2's eight types, as found in one picture."""
    maps = [Image.fromarray(~np.asarray(found[..., 0])) for found in edges(jnp.asarray(grey)[..., None])]
    captions = [f"{change} {direction}" for direction in _DIRECTIONS for change in ("lighter", "darker")]
    montage(axes, [Image.fromarray(grey), *maps], 5, ["picture", *captions])


def split_responses(axes: Axes, exhibit: Exhibit, split: int) -> None:
    """Figure 3. The Gaussians come from the split's own training pictures, and the histograms from any."""
    scorer, known = exhibit.scorer, exhibit.trained_on.thinned(40)
    labels = scorer.model.labels(len(known.classes), scorer.seed)[split, known.class_numbers]  # type: ignore[attr-defined]
    responses, gaussians = scorer.codes(known.pictures)[:, split], scorer.knowledge.gaussians
    grid = np.linspace(responses.min(), responses.max(), 200)
    for side, label in enumerate((-1, 1)):
        mean, deviation = gaussians.mean[split, side], gaussians.deviation[split, side]
        axes.hist(responses[labels == label], 40, density=True, alpha=0.4, color=f"C{side}", label=f"label {side}")
        axes.plot(
            grid, np.exp(-(((grid - mean) / deviation) ** 2) / 2) / deviation / (2 * np.pi) ** 0.5, f"C{side}"
        )
    axes.set(xlabel="response", yticks=[])
    axes.legend()


def for_evaluation(exhibit: Exhibit) -> Plots:
    found: Plots = {}
    if isinstance(features := exhibit.scorer.features, EdgeRectangles):
        found["The eight types of edge"] = partial(
            edge_types, grey=features.prepare(exhibit.trained_on.pictures[0])
        )
    for split in range(min(2, trees.length(exhibit.scorer.knowledge))):
        caption = f"Responses of split {split + 1} to known pictures of each label, with the fitted Gaussians"
        found[caption] = partial(split_responses, exhibit=exhibit, split=split)
    return found
