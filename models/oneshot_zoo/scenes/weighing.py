"""Fitting the search's weights, by searching known scenes for known things."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import optimize
from scipy.special import expit

from oneshot_jax.data.boxes import overlaps
from oneshot_jax.data.scenes import HIT, Scenes
from oneshot_jax.model.optional import Lessons, Rehearsal
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.progress import track
from oneshot_zoo.scenes.candidates import Scene
from oneshot_zoo.scenes.search import (
    KIND_TERMS,
    OBJECT_TERMS,
    Search,
    Terms,
    Weights,
    calibration_terms,
    choose,
    kind_probabilities,
    log_odds_together,
    odds_alone,
)

_LEAST_KEPT = 0.01  # The chance that a plainly wrong segment is fitted on.
_OBJECT_PENALTY, _KIND_PENALTY, _MEANING_PENALTY, _FINAL_PENALTY = 1e-3, 1e-2, 0.3, 1e-3
_LEAST_LOG_ODDS = -5.0
_LEAST_SLOPE = 0.3


class _Cases(NamedTuple):
    terms: Any
    truth: Float[np.ndarray, " cases"]
    weight: Float[np.ndarray, " cases"]
    thing: np.ndarray


def _regression(
    terms: Float[np.ndarray, "cases terms"], truth: np.ndarray, weight: np.ndarray, penalty: float
) -> np.ndarray:
    mean, scale = terms.mean(0), np.where(np.ptp(terms, axis=0) > 0, terms.std(0), 1)
    design, weight = np.c_[np.ones(len(terms)), (terms - mean) / scale], weight / (weight @ truth)
    penalties = penalty * (np.arange(design.shape[1]) > 0)

    def loss(own: np.ndarray) -> tuple[float, np.ndarray]:
        logit = design @ own
        value = weight @ (np.logaddexp(0, logit) - truth * logit) + penalties @ own**2 / 2
        return value, (weight * (expit(logit) - truth)) @ design + penalties * own

    own = optimize.minimize(loss, np.zeros(design.shape[1]), jac=True, method="BFGS").x
    return np.append(own[0] - own[1:] @ (mean / scale), own[1:] / scale).astype(np.float32)


def _segment_cases(
    scenes: Scenes, lessons: Lessons, number: int, boxes: np.ndarray, terms: Terms, rng: np.random.Generator
) -> _Cases:
    """All the right segments, and a sample of the wrong ones that leans to the hard."""
    shared = np.zeros(terms["look"].shape)
    is_fair = np.broadcast_to((lessons.sources != number)[:, None], shared.shape).copy()
    for thing, label in enumerate(lessons.labels):
        rows = scenes.truth(label, number)
        each = overlaps(boxes, scenes.boxes[rows])
        shared[thing] = each[:, scenes.counts[rows]].max(1, initial=0)
        is_fair[thing] &= (shared[thing] >= HIT) | (each[:, ~scenes.counts[rows]].max(1, initial=0) < 0.3)
    hardness = np.exp((terms["look"] - terms["look"].mean()) / (terms["look"].std() + 1e-6))
    chance = np.where(shared >= HIT, 1, (_LEAST_KEPT * hardness + 0.15 * (shared > 0.1)).clip(_LEAST_KEPT, 0.4))
    kept = np.nonzero(is_fair & (rng.random(shared.shape) < chance))
    # A box that only just counts is worth less, so that the best of several comes first.
    truth = np.interp(shared, [0.4, 0.75], [0, 1]) * (shared >= HIT)
    own = {name: np.broadcast_to(term, shared.shape)[kept] for name, term in terms.items()}
    return _Cases(own, truth[kept], 1 / chance[kept], kept[0])


def _chosen_cases(scenes: Scenes, lessons: Lessons, number: int, boxes: np.ndarray, odds: np.ndarray) -> _Cases:
    chosen = choose(boxes, odds, min(_LEAST_LOG_ODDS, odds.max() - 1))
    hits = np.full(len(chosen.thing), -1)
    for thing in set(chosen.thing[lessons.sources[chosen.thing] != number]):
        own = chosen.thing == thing
        hits[own] = scenes.hits(lessons.labels[thing], number, chosen.box[own])
    return trees.take(_Cases(chosen.terms, hits.astype(float), np.ones(len(hits)), chosen.thing), hits >= 0)


def _evened(parts: Sequence[_Cases]) -> _Cases:
    """So that a thing with many instances counts little more than one with few."""
    cases = trees.concatenate(parts)
    instances = np.bincount(cases.thing, cases.truth)
    return cases._replace(weight=cases.weight / (instances[cases.thing] + instances.mean() / 2 + 1e-9))


def _weights(names: Sequence[str], parts: Sequence[_Cases], penalty: float) -> np.ndarray:
    """With nothing to learn from, its odds are nil."""
    if not any(part.truth.any() for part in parts):
        return np.array([-30] + [0] * len(names), np.float32)
    cases = trees.concatenate(parts)
    return _regression(np.stack([cases.terms[name] for name in names], 1), cases.truth, cases.weight, penalty)


class Searched(NamedTuple):
    scenes: Scenes
    lessons: Lessons
    each: list[tuple[int, np.ndarray, Terms]]
    """A scene's number, its segments' boxes and their terms."""


def searched(rehearsal: Rehearsal, search: Callable[[Sequence[Any]], Search], cells: int) -> list[Searched]:
    found = [Searched(rehearsal.scenes, lessons, []) for lessons in rehearsal.lessons]
    searches = [search(lessons.posteriors) for lessons in rehearsal.lessons]
    for row, number in enumerate(track(rehearsal.numbers, "Searching known scenes", len(rehearsal.numbers))):
        scene = Scene(trees.take(rehearsal.signals, row), cells)
        for own, one in zip(found, searches, strict=True):
            own.each.append((number, scene.box / scene.side, one.terms(scene)[0]))
    return found


def _meaning_weights(searches: Sequence[Searched], kinds: Collection[str]) -> np.ndarray:
    """With both meanings as likely beforehand. If the known labels have only one, so have new ones."""
    looks = np.stack([thing.means.look for own in searches for thing in own.lessons.posteriors])
    is_kind = np.array([label in kinds for own in searches for label in own.lessons.labels], int)
    if not np.ptp(is_kind):
        return np.array([30 if is_kind[0] else -30] + [0] * looks.shape[1], np.float32)
    return _regression(looks, is_kind, 1 / np.bincount(is_kind)[is_kind], _MEANING_PENALTY)


def _boxes(own: Searched, weights: Weights, compete: Callable[[np.ndarray], np.ndarray]) -> _Cases:
    of_kind = kind_probabilities(weights, own.lessons.posteriors)
    each = ((number, boxes, compete(odds_alone(weights, terms, of_kind))) for number, boxes, terms in own.each)
    return _evened([_chosen_cases(own.scenes, own.lessons, *scene) for scene in each])


def _calibrated(weights: Weights, searches: Sequence[Searched]) -> Weights:
    """On searches for each thing alone, and for all together."""
    together = [(_boxes(own, weights, log_odds_together), len(own.lessons.labels)) for own in searches]
    cases = trees.concatenate([boxes for boxes, _ in together])
    if not cases.truth.any():
        raise OneshotError("No known thing was found in another picture, so there is nothing to calibrate on.")
    rank = _regression(cases.terms, cases.truth, cases.weight, _FINAL_PENALTY).clip(
        np.float32([-np.inf, 1e-3, -np.inf])
    )
    tried = together + [(_boxes(own, weights, np.log), 1) for own in searches]
    terms, truth = trees.concatenate(
        [(calibration_terms(rank[0] + boxes.terms @ rank[1:], things), boxes.truth) for boxes, things in tried]
    )
    # Ranking counts each thing alike, as AP does. A probability is about one box, so here each box counts alike.
    calibration = _regression(terms, truth, np.ones(len(truth)), _FINAL_PENALTY)
    return weights._replace(rank=rank, calibration=calibration.clip(np.float32([-np.inf, *[_LEAST_SLOPE] * 3, 0])))


def fit_weights(
    searches: Sequence[Searched], kinds: Collection[str], unused: Collection[str], rng: np.random.Generator
) -> Weights:
    """`kinds` are the labels whose instances are different objects."""
    of_objects, of_kinds = [], []
    for scenes, lessons, each in searches:
        cases = _evened([_segment_cases(scenes, lessons, *scene, rng) for scene in each])
        cases.terms.update({name: 0 * cases.terms[name] for name in unused})
        is_kind = np.array([label in kinds for label in lessons.labels])[cases.thing]
        of_kinds.append(trees.take(cases, is_kind))
        of_objects.append(trees.take(cases, ~is_kind | (cases.truth == 0)))
    weights = Weights(
        _weights(OBJECT_TERMS, of_objects, _OBJECT_PENALTY),
        _weights(KIND_TERMS, of_kinds, _KIND_PENALTY),
        _meaning_weights(searches, kinds),
        np.zeros(3),
        np.zeros(5),
    )
    return _calibrated(weights, searches)
