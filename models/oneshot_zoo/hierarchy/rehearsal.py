"""The varied episodes that the prior and the calibration are fitted on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oneshot_zoo.hierarchy import episodes
from oneshot_zoo.hierarchy.posterior import KIND, OBJECT
from oneshot_zoo.hierarchy.space import Codes, unit

# Shares of the episodes. They are this model's assumptions about its users.
_ONE_OR_TWO = 0.25
_MANY = 0.04
_LOOK_ALIKES = {OBJECT: 0.25, KIND: 0.12}
"""The strangers are the very classes most like the taught ones."""
_RESTYLED = 0.3
"""Of those from a domain that has variants: the examples are from another."""
_STRANGERS = 24


class Rehearsal(NamedTuple):
    """An episode's codes."""

    meaning: int
    examples: list[Codes]
    queries: Codes
    answers: np.ndarray
    none: Codes
    unlabelled: Codes


def _log_uniform(least: int, most: int, rng: np.random.Generator) -> int:
    return int(np.exp(rng.uniform(np.log(least), np.log(most + 1))))


def _shuffled[T](items: Sequence[T], rng: np.random.Generator) -> list[T]:
    return [items[place] for place in rng.permutation(len(items)).tolist()]


def _shots(ways: int, rng: np.random.Generator) -> list[int]:
    most = _log_uniform(2, 24 if ways < 12 else 5, rng)
    options = np.ones(ways, int), np.full(ways, most), rng.integers(1, most + 1, ways)
    return options[rng.choice(3, p=[0.6, 0.25, 0.15])].tolist()


def _episode(
    task: episodes.Task, likeness: np.ndarray, others: Sequence[episodes.Task], rng: np.random.Generator
) -> episodes.Episode:
    count, is_pair = len(task.classes), rng.random() < _ONE_OR_TWO
    # One or two classes are seldom a choice among look-alikes, and their strangers may be anything.
    narrow, look_alikes, elsewhere = (0.25, 0.06, 0.4) if is_pair else (0.5, _LOOK_ALIKES[task.meaning], 0.08)
    if rng.random() < narrow:
        count = _log_uniform(min(6, count), count, rng)
    order = episodes.narrowed(likeness, count, _log_uniform(1, 8, rng), rng)
    most = np.clip(round(0.7 * count), 3, 40)
    ways = min(_log_uniform(1, 2, rng) if is_pair else _log_uniform(3, most, rng), count - 1)
    if rng.random() < look_alikes:
        order = episodes.with_look_alikes(likeness, order[:ways], rng)
    classes = [task.classes[place] for place in order[: ways + _STRANGERS]]
    foreign = [rows for other in others for rows in other.classes]
    if foreign and not is_pair and rng.random() < _MANY:
        classes = _shuffled(task.classes + foreign, rng)
        ways = _log_uniform(ways, max(min(len(classes) // 2, 200), ways), rng)
    elif rng.random() < elsewhere:
        classes[ways:] = _shuffled(classes[ways:] + _shuffled(foreign, rng)[: len(classes) - ways], rng)
    episode = episodes.draw(task.meaning, classes[: ways + _STRANGERS], _shots(ways, rng), rng)
    if task.styles and not is_pair and rng.random() < _RESTYLED:
        return episodes.restyled(episode, task, _shuffled(list(task.styles), rng)[0], rng)
    return episode


def _varied(directions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As if from a tighter or a looser domain, and in no more axes than there are pictures."""
    common, own = rng.uniform(0, 0.3, 2) * (rng.random(2) < 0.25)
    cosines = (1 - common - own) * directions @ directions.T + common + (own + 1e-4) * np.eye(len(directions))
    return np.linalg.cholesky(cosines).astype(np.float32)


def _rehearsal(episode: episodes.Episode, codes: Codes, rng: np.random.Generator) -> Rehearsal:
    queries, answers = episode.queries, episode.answers
    none = episode.spare[: _log_uniform(1, 40, rng) * (rng.random() < 0.15)]
    extra = np.zeros(0, int)
    if adapts := rng.random() < 0.2:
        # The batch holds any share of strangers, and the classes in any proportions.
        extra = np.r_[
            episode.spare[len(none) :][: _log_uniform(1, 80, rng)], episode.spare_taught[: _log_uniform(1, 80, rng)]
        ]
    parts = [*episode.examples, queries, none, extra]
    rows, places = np.unique(np.concatenate(parts), return_inverse=True)
    *taught, asked, nones, extras = np.split(places, np.cumsum([len(part) for part in parts[:-1]]))
    codes = Codes(_varied(codes.directions[rows], rng), codes.lengths[rows])
    examples = [codes.at(own) for own in taught]
    if rng.random() < 0.15:  # People take several pictures without moving.
        examples = [Codes(unit(own[0] + rng.uniform(0.2, 0.7) * (own - own[0])), rest) for own, rest in examples]
    unlabelled = codes.at(np.r_[asked, extras] if adapts else extras)
    return Rehearsal(episode.meaning, examples, codes.at(asked), answers, codes.at(nones), unlabelled)


def rehearsals(
    task: episodes.Task, every: Sequence[episodes.Task], codes: Codes, count: int, rng: np.random.Generator
) -> Iterator[Rehearsal]:
    means = unit(np.stack([codes.directions[rows].mean(0) for rows in task.classes]))
    likeness = means @ means.T
    # One variant of each other source, so that no thing is there twice.
    others = {
        other.source: other for other in every if other.meaning == task.meaning and other.source != task.source
    }
    for _ in range(count):
        yield _rehearsal(_episode(task, likeness, list(others.values()), rng), codes, rng)
