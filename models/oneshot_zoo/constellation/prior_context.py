"""Measuring, on the known and background pictures, what priors are built from."""

import functools
from typing import Any

import numpy as np

from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.inference.maximum_likelihood import MaximumLikelihood
from oneshot_jax.inference.method import Budget
from oneshot_jax.model import Known
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.devices import job_map
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.progress import track
from oneshot_jax.runtime.streams import Stream
from oneshot_zoo.constellation.hypotheses import Search, relative_positions
from oneshot_zoo.constellation.parameters import Hyperparameters
from oneshot_zoo.constellation.prior import PriorContext, hyperparameters_of
from oneshot_zoo.constellation.problem import PartsProblem
from oneshot_zoo.constellation.scenes import Scene
from oneshot_zoo.priors.blocks import Moments
from oneshot_zoo.priors.conjugate import Vague

_HYPOTHESES = 20_000
_PARTS_A_PICTURE = 48


def _random_shapes(scenes: Scene, parts: int, rng: np.random.Generator) -> Moments:
    (usable,) = np.nonzero(scenes.present.sum(1) >= parts)
    if not len(usable):
        raise OneshotError(
            f"No background picture has {parts} regions. Lower model.parts, or raise features.regions."
        )
    picture = rng.choice(usable, (_HYPOTHESES, 1))
    present = scenes.present[picture[:, 0]]
    regions = np.sort(np.argsort(-rng.random(present.shape) - present)[:, :parts])
    shapes = relative_positions(scenes.position[picture, regions], scenes.radius[picture, regions][:, 0]).astype(
        float
    )
    centred = shapes - shapes.mean(0)
    return Moments(shapes.mean(0), centred.T @ centred / len(shapes) + 1e-6 * np.eye(shapes.shape[1]))


def _sightings(prior: NormalWishart, scenes: Scene, rng: np.random.Generator) -> np.ndarray:
    """Regions of each picture, and for each a draw of the region that shows it in the picture before."""
    strength, pairs = float(prior.mean_strength), []
    precision = np.linalg.inv(prior.covariance * (strength + 2) / (strength + 1))
    for number in range(trees.length(scenes)):
        example, other = trees.take(scenes, number), trees.take(scenes, number - 1)
        taught = rng.permutation(example.appearance[example.present])[:_PARTS_A_PICTURE]
        regions, expected = other.appearance[other.present], (taught + strength * prior.mean) / (strength + 1)
        pulls = regions @ precision
        log_ratio = expected @ pulls.T - (pulls * regions).sum(1) / 2 - other.log_background[other.present]
        pairs.append(np.stack([taught, regions[(log_ratio + rng.gumbel(size=log_ratio.shape)).argmax(1)]]))
    return np.concatenate(pairs, 1)


def prior_context(known: Known, scenes_of: Any, parts: int, search: Search) -> PriorContext:
    rng = Stream.PRIOR_CONTEXT.rng(known.seed)
    background = scenes_of(trees.take(known.background, rng.permutation(trees.length(known.background))[:512]))
    dimensions = background.appearance.shape[-1]

    def sample(categories: int, pictures: int) -> list[np.ndarray]:
        """Row numbers of usable pictures, for each category that has two."""
        usable = (rows[known.signals.present[rows].sum(1) >= parts] for rows in known.rows)
        chosen = [rng.permutation(rows)[:pictures] for rows in usable if len(rows) > 1]
        return [chosen[number] for number in rng.permutation(len(chosen))[:categories]]

    def sightings(prior: NormalWishart, categories: int, pictures: int) -> tuple[np.ndarray, np.ndarray]:
        each = (scenes_of(trees.take(known.signals, rows)) for rows in sample(categories, pictures))
        nothing = np.zeros((2, 0, dimensions))
        taught, found = np.concatenate([nothing, *(_sightings(prior, scenes, rng) for scenes in each)], 1)
        return taught, found

    @functools.cache
    def category_models(categories: int, pictures: int) -> Hyperparameters:
        start, method = (
            hyperparameters_of(Vague(), context, 1, parts),
            MaximumLikelihood(restarts=4, max_iterations=30),
        )

        def fit(rows: np.ndarray) -> Hyperparameters:
            scenes = scenes_of(trees.take(known.signals, rows))
            modes: Any = method.infer(PartsProblem.of(start, scenes, search), Budget(known.seed, np.inf)).modes
            return modes.each

        chosen = sample(categories, pictures)
        if len(chosen) < 2:
            raise OneshotError(f"A learned prior needs two known categories with {parts} regions in two pictures.")
        return trees.concatenate(list(track(job_map(fit, chosen), "Fitting known categories", len(chosen))))

    appearance = Moments(np.zeros(dimensions), np.eye(dimensions))
    context = PriorContext(_random_shapes(background, parts, rng), appearance, category_models, sightings)
    return context
