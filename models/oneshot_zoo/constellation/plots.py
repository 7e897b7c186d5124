"""The constellation paper's figures. Each draws on the matplotlib axes that it is given."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
lazy from numpyro.infer import Predictive

from oneshot_jax.data.pictures import Picture
from oneshot_jax.evaluation.results import Exhibit
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.model import Plots
from oneshot_jax.report.plots import montage, plain
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.kernels import brief, float64, kernel
from oneshot_jax.runtime.lapack import serial_lapack
from oneshot_zoo.constellation.parameters import Hyperparameters

_STYLES = ("-", "--", ":")


def _ellipses(axes: Axes, mean: np.ndarray, covariance: np.ndarray, style: str, label: str) -> None:
    axes.plot(0, 0, "+", color="C0")
    axes.plot([], [], style, color="0.3", label=plain(label))
    for part in range(1, len(mean) // 2 + 1):
        own = slice(2 * part - 2, 2 * part)
        variances, directions = np.linalg.eigh(covariance[own, own])
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        axes.add_patch(
            Ellipse(
                tuple(mean[own]), *(2 * np.sqrt(variances)), angle=angle, fill=False, color=f"C{part}", ls=style
            )
        )
        axes.plot(*mean[own], "+", color=f"C{part}")
    axes.set(xlabel="across, in radii of the leftmost part", ylabel="down", aspect="equal", adjustable="datalim")
    axes.yaxis.set_inverted(True)
    axes.legend()


def shape_ellipses(axes: Axes, models: Mapping[str, Hyperparameters]) -> None:
    """One standard deviation of each part's position, in each model's first component (figures 3 to 7)."""
    for style, (name, model) in zip(_STYLES, models.items(), strict=False):
        _ellipses(axes, model.shape.mean[0], model.shape.covariance[0], style, name)


def posterior_shapes(axes: Axes, draws: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """Where each posterior expects the parts of a new picture. The draws are free of labels."""
    for style, (name, own) in zip(_STYLES, draws.items(), strict=False):
        means, precisions = (trees.merged_chains(own[site])[:, 0] for site in ("shape_mean", "shape_precision"))
        _ellipses(axes, means.mean(0), np.linalg.inv(precisions).mean(0) + np.cov(means.T), style, name)


def appearance_densities(axes: Axes, model: Hyperparameters) -> None:
    """Each part's density along the first three principal components, one above another."""
    grid, appearance = np.linspace(-4, 4, 200), trees.take(model.appearance, 0)
    for dimension in range(shown := min(3, appearance.size)):
        for part, (mean, covariance) in enumerate(zip(appearance.mean, appearance.covariance, strict=True)):
            bell = np.exp(-((grid - mean[dimension]) ** 2) / (2 * covariance[dimension, dimension]))
            axes.plot(grid, dimension + 0.85 * bell, color=f"C{part}")
    axes.set_yticks(range(shown), [f"component {n + 1}" for n in range(shown)])
    axes.set_xlabel("background standard deviations")


@float64
def prior_predictive(axes: Axes, model: Any, knowledge: Any, count: int = 12, seed: int = 0) -> None:
    """Constellations drawn from the declared program, a line for each. Any prior will do."""

    predictive = Predictive(partial(model.declare, knowledge, None), num_samples=count)
    shapes = kernel(serial_lapack(brief(lambda key: predictive(key)["shape"])))(jax.random.key(seed))
    for shape in np.asarray(shapes):
        x, y = np.vstack([[0, 0], shape.reshape(-1, 2)]).T
        axes.plot(x, y, color="0.75", lw=0.8, zorder=0)
        axes.scatter(x, y, c=[f"C{part}" for part in range(len(x))], s=14)
    axes.set(xlabel="across, in radii of the leftmost part", ylabel="down", aspect="equal", adjustable="datalim")
    axes.yaxis.set_inverted(True)


def detected_regions(axes: Axes, scorer: Scorer, pictures: Sequence[Picture]) -> None:
    """Figure 2."""
    regions = scorer.signals(pictures)
    circles = [
        own[present]
        for own, present in zip(np.dstack([regions.position, regions.radius]), regions.present, strict=True)
    ]
    montage(axes, [picture.image() for picture in pictures], 2, circles=circles, coloured=False)


def best_hypotheses(axes: Axes, scorer: Scorer, posterior: Any, shots: int, pictures: Sequence[Picture]) -> None:
    """Panels (e) and (f) of figures 4 to 7."""
    codes = scorer.codes(pictures)
    captions = [f"log Bayes factor {factor:.1f}" for factor in scorer.log_bayes_factors(posterior, shots, codes)]
    circles: Any = scorer.locate(posterior, codes)
    montage(axes, [picture.image() for picture in pictures], 4, captions, circles)


def nearest_patches(axes: Axes, scorer: Scorer, model: Hyperparameters, pictures: Sequence[Picture]) -> None:
    """A row for each part: in each picture, the region that looks most like it."""
    scenes, patches = scorer.codes(pictures).plain, []
    for mean in model.appearance.mean[0]:
        for number, picture in enumerate(pictures):
            scene, image = trees.take(scenes, number), picture.image()
            nearest = np.where(scene.present, ((scene.appearance - mean) ** 2).sum(1), np.inf).argmin()
            x, y, radius = (
                np.append(scene.position[nearest], scene.radius[nearest]) * (image.width * image.height) ** 0.5
            ).tolist()
            patches.append(
                image.crop((x - radius - 1, y - radius - 1, x + radius + 1, y + radius + 1)).resize((64, 64))
            )
    montage(axes, patches, len(pictures))


def parts_found(axes: Axes, scorer: Scorer, posterior: Any, pictures: Sequence[Picture]) -> None:
    circles: Any = scorer.locate(posterior, scorer.codes(pictures))
    montage(axes, [picture.image() for picture in pictures], 3, circles=circles)


def for_comparison(comparison: Any) -> Plots:
    scorer, sides = comparison.candidate.scorer, (comparison.candidate, comparison.reference)
    found: Plots = {}
    for side in sides if scorer.features.array_rank is None else ():
        found[f"The parts in the examples and a held-out picture, under {side.name}"] = partial(
            parts_found, scorer=side.scorer, posterior=side.posterior, pictures=comparison.pictures[:6]
        )
    if scorer.model.parts > 1:
        draws = {side.name: side.summary.comparable for side in sides}
        found["Where each posterior expects the parts, a colour for each"] = partial(posterior_shapes, draws=draws)
        found["Constellations drawn from the prior"] = partial(
            prior_predictive, model=scorer.model, knowledge=scorer.knowledge
        )
    return found


def for_evaluation(exhibit: Exhibit) -> Plots:
    scorer, prior, found = exhibit.scorer, exhibit.scorer.knowledge.prior, {}
    for episode in exhibit.first_of_each_task()[:4]:
        examples, codes = episode.examples[0], scorer.codes(episode.examples[0])
        if scorer.unusable(codes):
            continue
        posterior, title = scorer.learn(codes), f"{episode.task}, from {len(examples)} example(s)"
        first = trees.take(posterior.modes.each, 0)
        found[f"{title}: shape"] = partial(
            shape_ellipses, models={"one mode of the posterior": first, "prior": prior}
        )
        found[f"{title}: appearance of the parts"] = partial(appearance_densities, model=first)
        if scorer.features.array_rank is None:
            own = [query for query, truth in zip(episode.queries, episode.truth, strict=True) if truth == 0]
            tests = [*own[:6], *episode.queries[-2:]]
            found[f"{title}: detected regions"] = partial(detected_regions, scorer=scorer, pictures=own[:4])
            found[f"{title}: patches nearest each part"] = partial(
                nearest_patches, scorer=scorer, model=first, pictures=[*examples, *own][:7]
            )
            found[f"{title}: best hypotheses"] = partial(
                best_hypotheses, scorer=scorer, posterior=posterior, shots=len(examples), pictures=tests
            )
    return {"The prior on each part's appearance": partial(appearance_densities, model=prior), **found}
