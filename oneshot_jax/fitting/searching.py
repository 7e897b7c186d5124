"""Searching scenes with a fitted model, and calibrating the probabilities of its boxes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oneshot_jax.data.scenes import Scenes
from oneshot_jax.fitting.calibration import Level, Trials, fit_calibration
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.model import optional
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.devices import job_map
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.streams import Stream

EXAMPLES_A_LABEL = 3
_DRAWS = 200


def can_find(model: Any) -> bool:
    return isinstance(getattr(model, "base", model), optional.Finds)


def finder(scorer: Scorer) -> tuple[Any, Any]:
    """The model that searches and its knowledge, whether its fast path or inference on its declaration learns."""
    if not can_find(scorer.model):
        raise OneshotError(
            f"The model '{scorer.model.kind}' names whole pictures, and cannot say where a thing is. "
            "Use the shipped model or config `scenes`."
        )
    if hasattr(scorer.model, "base"):
        return scorer.model.base, scorer.knowledge.base
    return scorer.model, scorer.knowledge


def _for_search(scorer: Scorer, posterior: Any) -> Any:
    model, _ = finder(scorer)
    if model is scorer.model:
        return posterior
    return model.from_draws(scorer.model.draw(scorer.knowledge, posterior, _DRAWS, scorer.seed))


def searcher(
    scorer: Scorer, posteriors: Sequence[Any], least: float, meaning: optional.Meaning
) -> Callable[[Any], list[optional.Instances]]:
    """From pictures' signals to what each holds, down to about the probability `least`."""
    model, knowledge = finder(scorer)
    search = model.searcher(knowledge, [_for_search(scorer, posterior) for posterior in posteriors], meaning)
    return lambda signals: list(
        job_map(lambda row: search(trees.take(signals, row), least), range(trees.length(signals)))
    )


def known_examples(scenes: Scenes, seed: int) -> dict[str, np.ndarray]:
    """The rows that a fit describes. It only searches for the others."""
    found = {label: rows[:EXAMPLES_A_LABEL] for label, rows in scenes.examples(Stream.EPISODES.rng(seed)).items()}
    if len(found) < 2:
        raise OneshotError(
            f"Fitting needs at least 2 labels that have boxes in two pictures each, and has {len(found)}."
        )
    return found


def calibrated(scorer: Scorer, scenes: Scenes, examples: dict[str, np.ndarray]) -> Scorer:
    """Each thing is sought in the pictures of its own group of labels: no other's were checked for it."""
    dataset, rehearsals, trials = scenes.dataset, [], defaultdict(list)
    codes = {label: scorer.codes(dataset.at(rows)) for label, rows in examples.items()}
    group_of = dict(zip(dataset.classes, dataset.groups, strict=True))
    for group in sorted({group_of[label] for label in examples}):
        numbers = np.setdiff1d(np.arange(len(scenes.pictures)), scenes.scene)
        numbers = np.union1d(numbers, scenes.scene[dataset.groups[dataset.class_numbers] == group])
        signals, lessons = scorer.signals([scenes.pictures[number] for number in numbers]), []
        queries, labels = scorer.encode(signals), [label for label in examples if group_of[label] == group]

        def taught(label: str, rows: slice, queries: Any = queries, numbers: np.ndarray = numbers) -> Any:
            """The posterior. On the way, how it scores whole pictures is noted, for `predict` and `match`."""
            posterior = scorer.learn(trees.take(codes[label], rows))
            is_unseen = ~np.isin(numbers, sources := scenes.scene[examples[label][rows]])
            is_there = np.isin(numbers, scenes.scene[dataset.rows[label]])
            tried = Trials(scorer.raw(posterior, queries), is_there, np.zeros(len(numbers)))
            trials[Level(0, len(sources))].append(trees.take(tried, is_unseen))
            return posterior

        for turn in range(EXAMPLES_A_LABEL):
            if own := [label for label in labels if len(examples[label]) > turn]:
                posteriors = [_for_search(scorer, taught(label, slice(turn, turn + 1))) for label in own]
                lessons.append(
                    optional.Lessons(own, posteriors, scenes.scene[[examples[label][turn] for label in own]])
                )
            for label in own if turn else ():
                taught(label, slice(turn + 1))
        rehearsals.append(optional.Rehearsal(scenes, numbers, signals, lessons))
    model, knowledge = finder(scorer)
    knowledge = model.rehearsed(knowledge, rehearsals, scorer.seed)
    levels = {level: trees.concatenate(found) for level, found in trials.items()}
    levels = {level: tried for level, tried in levels.items() if len(set(tried.same)) == 2}
    if not levels:
        raise OneshotError("Every known thing is in every picture. Calibrating also needs pictures that lack some.")
    knowledge = knowledge if model is scorer.model else scorer.knowledge._replace(base=knowledge)
    return replace(scorer, knowledge=knowledge, calibration=fit_calibration(levels))
