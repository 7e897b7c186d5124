"""Fitting the space, the prior and the calibration on known domains."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oneshot_jax.model import Known
from oneshot_jax.preprocessing.whitening import Whitening
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.progress import track
from oneshot_jax.runtime.streams import Stream
from oneshot_zoo.hierarchy import calibration, episodes, posterior, space
from oneshot_zoo.hierarchy.domain import Domain
from oneshot_zoo.hierarchy.rehearsal import Rehearsal, rehearsals

_SCALE_SHAPE = 3.0  # As wide as a prior with a finite variance can well be.
_STATED = 0.35  # The share of episodes in which the meaning is stated.


class Knowledge(NamedTuple):
    whitening: Whitening
    prior: posterior.Prior
    answers: calibration.Regression
    meaning: calibration.Regression


def _rehearsed(
    known: Known, shrinkage: float, count: int, rng: np.random.Generator
) -> Iterator[tuple[int, Rehearsal]]:
    """With their tasks' numbers. Each source's are in a space fitted without it, as a user's pictures will be."""
    if not (tasks := episodes.tasks(known.labels, known.rows)):
        raise OneshotError("A hierarchy needs a known domain with at least two classes of several pictures each.")
    sources, variants = (
        np.array([episodes.source_of(label) for label in known.labels]),
        Counter(t.source for t in tasks),
    )
    weights = np.array([min(len(task.classes), 24) / variants[task.source] ** 0.5 for task in tasks])
    counts = np.ceil(count * weights / weights.sum()).astype(int)
    for source in variants:
        others = known.of_classes(sources != source) if len(variants) > 1 else known
        codes = space.encode(space.fit(others, shrinkage), known.signals)
        for number, task in enumerate(tasks):
            if task.source == source:
                yield from ((number, one) for one in rehearsals(task, tasks, codes, counts[number], rng))


def _labelled(one: Rehearsal) -> list[np.ndarray]:
    queries = one.queries.directions
    return [np.r_[own.directions, queries[one.answers == number]] for number, own in enumerate(one.examples)]


def _effective_dimensions(shown: Sequence[Rehearsal]) -> float:
    """In d independent axes, the log squared distance of two pictures of a class has variance 2 / d."""
    variances = []
    for one in shown:
        pairs = [(own[0] - own[-1]) for own in _labelled(one) if len(own) > 1]
        if len(pairs) > 1:
            variances.append(np.var(np.log(np.sum(np.square(pairs), 1) + 1e-6), ddof=1))
    return 2 / (float(np.median(variances or [0])) + 1e-3)


def _fit_prior(shown: Sequence[Rehearsal], axes: int) -> posterior.Prior:
    """One step of EM from a flat prior, on episodes whose queries are labelled too."""
    rows, dimensions = len(posterior.PROPORTIONS), min(_effective_dimensions(shown), axes)
    flat = posterior.Prior(
        np.full((2, rows), 1 / rows), *map(np.array, (_SCALE_SHAPE, _SCALE_SHAPE / 2, dimensions))
    )
    # Some room is left for proportions that no known domain has.
    counts, precisions = np.full((2, rows), 0.1 * len(shown) / rows), []
    for one in shown:
        mixture = posterior.infer(
            flat, posterior.Classes.of(_labelled(one)), float(one.meaning == posterior.OBJECT)
        )
        counts[one.meaning] += mixture.weights.sum(0)
        precisions.append((mixture.weights * mixture.scale_shape / mixture.scale_rates).sum())
    rate = np.array(_SCALE_SHAPE / np.mean(precisions))
    return flat._replace(proportions=counts / counts.sum(1, keepdims=True), scale_rate=rate)


def fit(known: Known, shrinkage: float, count: int, steps: int) -> Knowledge:
    rng, whitening = Stream.REHEARSALS.rng(known.seed), space.fit(known, shrinkage)
    tasks, shown = zip(*_rehearsed(known, shrinkage, count, rng), strict=True)
    prior, trials, meanings = _fit_prior(shown[::8], whitening.basis.shape[1]), [], []
    for one in track(shown, "Calibrating", len(shown)):
        is_object, is_stated = one.meaning == posterior.OBJECT, rng.random() < _STATED
        domain = Domain(prior, one.examples, float(is_object) if is_stated else 0.5, one.none, one.unlabelled)
        trials.append(calibration.trials(domain, one.queries, one.answers))
        meanings.append((calibration.meaning_cues(domain), is_object, is_stated))
    cues, is_objects, are_stated = map(np.array, zip(*meanings, strict=True))
    return Knowledge(
        whitening,
        prior,
        calibration.fit_answers(
            trees.concatenate(trials), np.repeat(tasks, [len(one.answers) for one in shown]), steps, rng
        ),
        calibration.fit_meaning(cues[~are_stated], is_objects[~are_stated], steps // 4 + 1, rng),
    )
