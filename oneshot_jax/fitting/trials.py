"""Teaching held-out classes and scoring them, to give calibration something to learn from."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.fitting.calibration import Level, Trials
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.fitting.side_by_side import Job, Scored, run_jobs
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.progress import track
from oneshot_jax.runtime.streams import Stream
lazy from oneshot_jax.config.schema import CalibrationSettings

_LEAST_QUERIES_A_CLASS = 4


class _Lesson(NamedTuple):
    """Row numbers of one class's examples, and of the pictures that it is then scored on."""

    examples: np.ndarray
    same: np.ndarray
    different: np.ndarray


def run_trials(
    scorer: Scorer,
    known: Dataset,
    signals: Any,
    background: Any,
    fold: np.ndarray,
    settings: "CalibrationSettings",
    count: int,
) -> Iterator[tuple[Level, Trials]]:
    """`count` lessons at each number of examples. The scorer has seen neither the fold nor the background."""
    rng, background = (
        Stream.CALIBRATION_TRIALS.rng(scorer.seed),
        trees.take(background, slice(settings.queries // 4)),
    )
    room = settings.queries - trees.length(background)
    if len(fold) > (most := max(room // _LEAST_QUERIES_A_CLASS, 2)):
        fold = np.concatenate([run[: most // 2] for run in np.array_split(fold, 2)])
    class_rows, asked = list(known.rows.values()), max(room // len(fold), 1)
    drawn = [rng.permutation(class_rows[number])[: 2 * asked + max(settings.shots)] for number in fold]
    classes = np.repeat(fold, [len(rows) for rows in drawn])
    is_query = np.concatenate([np.arange(len(rows)) < asked for rows in drawn])
    codes = scorer.encode(trees.concatenate([trees.take(signals, np.concatenate(drawn)), background]))
    queries = np.concatenate([np.flatnonzero(is_query), len(classes) + np.arange(trees.length(background))])
    query_class = np.append(classes[is_query], np.full(trees.length(background), -1))
    groups = known.groups
    pools = {number: scorer.usable(codes, np.flatnonzero(classes == number)) for number in fold}

    def lesson(examples: np.ndarray) -> _Lesson:
        taught = classes[examples[0]]
        same, other = query_class == taught, (query_class != taught) & (query_class >= 0)
        # Rivals from the class's own folder are the ones that a user will ask about.
        near = other & (groups[query_class] == groups[taught])
        rivals = queries[near if near.any() else other]
        if settings.rivals:
            rivals = rng.permutation(rivals)[: settings.rivals]
        return _Lesson(examples, np.setdiff1d(queries[same], examples), np.r_[rivals, queries[query_class < 0]])

    def trial(lesson: _Lesson, scored: list[Scored]) -> tuple[Level, Trials]:
        ((scores, level, likeness),) = scored
        return level, Trials(scores, np.arange(len(scores)) < len(lesson.same), np.full(len(scores), likeness))

    for shots in settings.shots:
        if able := [pool for pool in pools.values() if len(pool) > shots]:
            order = np.resize(rng.permutation(len(able)), count)
            lessons = [lesson(rng.choice(able[number], shots, replace=False)) for number in order]
            results = run_jobs(
                scorer, codes, [Job([one.examples], np.r_[one.same, one.different]) for one in lessons]
            )
            yield from map(trial, lessons, list(track(results, "Calibrating", len(lessons))), strict=True)
