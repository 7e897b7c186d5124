"""From the likelihood ratios for each thing at each segment to boxes with probabilities.

Patches are far from independent, and the segments of a picture overlap, so likelihood ratios alone favour pieces
of things. Two logistic regressions weigh them with each segment's surroundings: one for the very object that was
taught, and one for another of its kind. The second counts only as far as the label names a kind.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from oneshot_jax.data.boxes import overlaps
from oneshot_jax.fitting.calibration import sigmoid
from oneshot_jax.model.optional import Instances, Meaning
from oneshot_jax.runtime import trees
from oneshot_zoo.common.grids import covers, unit
from oneshot_zoo.scenes.candidates import Scene, Traits, mirror_order
from oneshot_zoo.scenes.things import LogRatios, Spread, Thing

SHAPE_TERMS = ("parts", "proportion")
OBJECT_TERMS = (
    *("look", "best_look", "colour", "colour_around", "enclosed", *SHAPE_TERMS),
    *("size", "fill", "sides_cut", "look_blends", "colour_blends"),
)
KIND_TERMS = ("look", "best_look", "enclosed", "parts", "size", "thinness", "persistence", "closure", "leak")
_SAME_INSTANCE, _VOTERS, _NESTED = 0.3, 0.45, 0.8  # Overlaps.
_MOST_INSTANCES = 30
_MANY_RIVALS = 16
_BENDS = np.array([-np.inf, -2.5, 0.5, np.inf])  # In log odds. Chosen on the known things.

Terms = Mapping[str, Float[np.ndarray, "#things #segments"]]


class Weights(NamedTuple):
    """Each begins with its intercept."""

    same_object: Float[np.ndarray, " object_terms+1"]
    same_kind: Float[np.ndarray, " kind_terms+1"]
    names_a_kind: Float[np.ndarray, " look+1"]
    """Of a thing's look: a logo is seldom taught to find other logos, and a dog often is to find other dogs."""
    rank: Float[np.ndarray, " 3"]
    """Of a chosen segment's log odds, and of its being nested with a likelier one."""
    calibration: Float[np.ndarray, " 5"]
    """Of `calibration_terms`. They are positive, so the order stays."""


class Chosen(NamedTuple):
    thing: np.ndarray
    segment: np.ndarray
    box: Float[np.ndarray, "chosen 4"]
    """In shares of the picture's sides."""
    terms: Float[np.ndarray, "chosen 2"]


def _weighed(weights: np.ndarray, names: Sequence[str], terms: Terms) -> np.ndarray:
    return weights[0] + sum(weight * terms[name] for weight, name in zip(weights[1:], names, strict=True))


def kind_probabilities(weights: Weights, things: Sequence[Thing], meaning: Meaning = "auto") -> np.ndarray:
    if meaning != "auto":
        return np.full(len(things), float(meaning == "kind"))
    looks = np.stack([thing.means.look for thing in things])
    return sigmoid(weights.names_a_kind[0] + looks @ weights.names_a_kind[1:])


def odds_alone(
    weights: Weights, terms: Terms, of_kind: Float[np.ndarray, " things"]
) -> Float[np.ndarray, "things segments"]:
    """Those from being of the right kind stay under 1, so that the very object always comes first."""
    same_object = np.exp(_weighed(weights.same_object, OBJECT_TERMS, terms).clip(-30, 30), dtype=float)
    return same_object + of_kind[:, None] * sigmoid(_weighed(weights.same_kind, KIND_TERMS, terms))


def log_odds_together(alone: Float[np.ndarray, "things segments"]) -> Float[np.ndarray, "things segments"]:
    """That the segment is the thing, and neither background nor another taught thing."""
    return np.log(alone / (1 + (alone.sum(0) - alone)))


def calibration_terms(ranks: Float[np.ndarray, " chosen"], things: int) -> Float[np.ndarray, "chosen 4"]:
    """Three stretches of the rank, and the rivals: the fewer are taught, the likelier is an untaught lookalike."""
    rivals = np.full(len(ranks), min((things - 1) / _MANY_RIVALS, 1))
    return np.c_[ranks[:, None].clip(_BENDS[:-1], _BENDS[1:]), rivals]


def _calibrated(weights: Weights, ranks: np.ndarray, things: int) -> np.ndarray:
    return weights.calibration[0] + calibration_terms(ranks, things) @ weights.calibration[1:]


def _least_log_odds(weights: Weights, probability: float, things: int) -> float:
    """That a segment needs, for its box to have a chance of being so probable."""
    ranks, (intercept, slope, nested) = _BENDS.clip(-1e3, 1e3), weights.rank
    with np.errstate(divide="ignore"):
        rank = np.interp(np.log(probability) - np.log1p(-probability), _calibrated(weights, ranks, things), ranks)
    return (rank - intercept - max(nested, 0)) / slope


def choose(
    segments: Float[np.ndarray, "segments 4"], odds: Float[np.ndarray, "things segments"], least: float
) -> Chosen:
    """Each thing's best segments that do not overlap, down to log odds of `least`. Near rivals refine the box."""
    shared, areas = overlaps(segments, segments), (segments[:, 2:] - segments[:, :2]).prod(1)
    nested = shared / (1 + shared) * (areas[:, None] + areas) > _NESTED * np.minimum(areas[:, None], areas)
    left, is_nested, things, found = odds.copy(), np.zeros(odds.shape, bool), np.arange(len(odds)), []
    for _ in range(_MOST_INSTANCES):
        things = things[left[things].max(1) > least]
        best = left[things].argmax(1)
        top = left[things, best]
        votes = np.exp((left[things] - top[:, None]) / 1.5) * (shared[best] > _VOTERS)
        boxes = votes @ segments / votes.sum(1, keepdims=True)
        found.append(Chosen(things, best, boxes, np.c_[top, is_nested[things, best]]))
        if not len(things):
            break
        left[things] = np.where(shared[best] > _SAME_INSTANCE, -np.inf, left[things])
        is_nested[things] |= nested[best]
    return trees.concatenate(found)


class Search:
    def __init__(self, spreads: Traits[Spread], things: Sequence[Thing], occlusion: float):
        self._spreads, self._occlusion = spreads, occlusion
        self._means = trees.stack([thing.means for thing in things])

    def terms(self, scene: Scene) -> tuple[Terms, LogRatios]:
        # The weights are fitted at one example, so more of them move the means and leave the variances.
        ratios = LogRatios.of(self._spreads, self._means, 1, scene.traits)
        form, colour_around = scene.surroundings
        likeness, half = (
            np.exp(8 * unit(self._means.look) @ scene.tokens.T),
            (scene.box[:, 2:] - scene.box[:, :2]) / 2,
        )
        inside, near = (likeness @ covers(box, scene.side).T for box in (scene.box, scene.box + np.c_[-half, half]))
        return form | {
            "look": ratios.look,
            "best_look": ratios.look.max(1, keepdims=True),
            "colour": ratios.colour,
            "colour_around": self._spreads.colour.log_ratio(self._means.colour, 1, colour_around),
            "parts": np.logaddexp(*ratios.parts(self._occlusion)),
            "proportion": np.arcsinh(ratios.proportion),
            "enclosed": inside / near,  # The share, of what looks like the thing near the box, that is in it.
        }, ratios

    def _parts(self, ratios: LogRatios, chosen: Chosen) -> Float[np.ndarray, "chosen parts 3"]:
        own = ratios._replace(each_part=ratios.each_part[:, :, chosen.thing, chosen.segment])
        count, is_mirrored = len(own.each_part), own.parts(self._occlusion).argmax(0)[:, None]
        cells, side = np.where(is_mirrored, mirror_order(count), np.arange(count)), round(count**0.5)
        seen = own.each_part[cells, is_mirrored, np.arange(len(cells))[:, None]]
        start, end = chosen.box[:, None, :2], chosen.box[:, None, 2:]
        places = start + (end - start) * (np.stack([cells % side, cells // side], -1) + 0.5) / side
        return np.dstack([places, sigmoid(seen + np.log(1 / self._occlusion - 1))])

    def instances(self, weights: Weights, of_kind: np.ndarray, scene: Scene, least: float) -> Instances:
        terms, ratios = self.terms(scene)
        log_odds, things = log_odds_together(odds_alone(weights, terms, of_kind)), len(of_kind)
        chosen = choose(scene.box / scene.side, log_odds, _least_log_odds(weights, least, things))
        probability = sigmoid(_calibrated(weights, weights.rank[0] + chosen.terms @ weights.rank[1:], things))
        return Instances(chosen.thing, chosen.box.clip(0, 1), probability, self._parts(ratios, chosen))
