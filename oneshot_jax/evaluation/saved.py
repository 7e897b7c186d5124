"""Scoring a saved model on labelled pictures."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oneshot_jax.config.protocol import Protocol
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.evaluation.confusion import Confusion
from oneshot_jax.evaluation.controls import controls
from oneshot_jax.evaluation.episodes import EpisodeRunner, contest
from oneshot_jax.evaluation.localisation import Localisation
from oneshot_jax.evaluation.n_way import choice_outcome
from oneshot_jax.evaluation.results import Entry, Evaluation, rows_of
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.model import Known
from oneshot_jax.recognition.embedding import same_by_vector
from oneshot_jax.recognition.recognizer import Recognizer
from oneshot_jax.runtime.errors import OneshotError, nearest, note
from oneshot_jax.training import open_data


def _unseen(recognizer: Recognizer, dataset: Dataset, protocol: Protocol) -> Dataset:
    """Less the pictures that were fitted on or taught, and, for a protocol, less their whole classes."""
    seen = dict(zip(map(bytes, recognizer.known.digests), recognizer.known.names, strict=True))
    seen |= {example.digest: example.name for lesson in recognizer.lessons.values() for example in lesson.examples}
    seen |= {example.digest: example.name for example in recognizer.none}
    names = [seen.get(picture.digest) for picture in dataset.pictures]
    for row, example in same_by_vector(recognizer.scorer, recognizer.lessons.values(), dataset.pictures).items():
        names[row] = example.name
    repeated = {row for row, name in enumerate(names) if name is not None}
    dataset = replace(dataset, background=[picture for picture in dataset.background if picture.digest not in seen])
    if not repeated:
        return dataset
    overlap = f"{dataset.pictures[min(repeated)].name} is {names[min(repeated)]}, which the model has already seen"
    if not recognizer.lessons:
        repeated = {row for label in {dataset.labels[row] for row in repeated} for row in dataset.rows[label]}
    if len(repeated) == len(dataset.pictures) and (recognizer.lessons or not protocol.brings_its_own_test):
        raise OneshotError(f"Nothing unseen is left to test on: {overlap}.")
    note(f"Left out {len(repeated)} picture(s) that would flatter the result: {overlap}.")
    return dataset.select(row for row in range(len(dataset.pictures)) if row not in repeated)


def _learned_as(learned: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """Each class's column, or -1. A label also stands for the one class whose path ends in it."""
    columns = {label: column for column, label in enumerate(learned)}
    found = {label: columns.get(label, -1) for label in classes}
    ends = defaultdict(list)
    for label in classes:
        for depth in range(1, len(parts := label.split("/"))):
            ends["/".join(parts[depth:])].append(label)
    for end, (label, *others) in ends.items():
        if end in columns and end not in found and not others and found[label] < 0:
            found[label] = columns[end]
    return found


def _on_learned_labels(recognizer: Recognizer, dataset: Dataset) -> tuple[list[Entry], Confusion]:
    learned = list(recognizer.labels)
    columns = _learned_as(learned, dataset.classes)
    truth = np.array([columns[label] for label in dataset.labels] + [-1] * len(dataset.background))
    if strangers := [label for label in dataset.classes if columns[label] < 0]:
        note(
            f"{len(strangers)} class(es) were never taught, such as '{strangers[0]}': their "
            f"answer is none of these. {nearest(strangers[0], set(learned) - set(columns), 0.8)}".rstrip()
        )
    predictions = recognizer.predict_iter([*dataset.pictures, *dataset.background])
    posterior = np.array([list(prediction.probabilities.values()) for prediction in predictions])
    commonest, units = np.zeros_like(posterior), np.arange(len(truth)) % 1000
    commonest[:, np.bincount(truth + 1).argmax() - 1] = 1
    task = "learned labels"
    entries = [
        Entry(recognizer.config.model.kind, False, True, task, choice_outcome(posterior, truth, units)),
        Entry("the commonest answer", True, False, task, choice_outcome(commonest, truth, units)),
    ]
    return entries, Confusion.of(learned, truth, posterior.argmax(1))


def _on_learned_things(recognizer: Recognizer, dataset: Dataset, protocol: Localisation) -> list[Entry]:
    lessons: dict[str, Any] = {label: lesson.examples for label, lesson in recognizer.lessons.items()}
    columns, learned = _learned_as(list(lessons), dataset.classes), list(lessons)
    labels = [learned[columns[label]] if columns[label] >= 0 else label for label in dataset.labels]
    dataset, runner, teams = replace(dataset, labels=labels), EpisodeRunner(), protocol.teams(learned)
    episodes = [
        protocol.episode(dataset, {label: lessons[label] * (label in team) for label in learned}) for team in teams
    ]
    posteriors = ([recognizer.lessons[label].posterior for label in team] for team in teams)
    found = [
        runner.found(recognizer.scorer, protocol, episode, own, recognizer.meaning)
        for episode, own in zip(episodes, posteriors, strict=True)
    ]
    outcomes = protocol.judge(episodes, found, True, False)
    return [Entry(recognizer.config.model.kind, False, True, *item) for item in outcomes.items()]


def evaluate_saved(recognizer: Recognizer, data: Any, changes: Mapping[str, Any]) -> Evaluation:
    """With learned classes, its error on their labels. With none, its protocol on classes it has not seen."""
    if fixed := [key for key in changes if key.partition(".")[0] not in ("protocol", "seed", "data")]:
        raise OneshotError(
            f"{fixed[0]} was fixed when the model was fitted. Only protocol, data and seed can change."
        )
    started = time.perf_counter()
    config = recognizer.config.model_copy(update={"protocol": recognizer.config.protocol.for_other_data()})
    config = config.with_changes({"data.per_class": None, **changes})
    if recognizer.lessons and data is None and config.data.source is None:
        raise OneshotError("A taught model is scored on labelled pictures that it has not seen. Give --data PATH.")
    dataset, protocol, own = (
        _unseen(recognizer, open_data(config, data), config.protocol),
        config.protocol,
        recognizer.scorer,
    )
    if recognizer.lessons and isinstance(protocol, Localisation) and any(one.box for one in dataset.pictures):
        rows = rows_of(_on_learned_things(recognizer, dataset, protocol), protocol.headline, {})
        return Evaluation(config, rows, time.perf_counter() - started)
    if recognizer.lessons:
        entries, confusion = _on_learned_labels(recognizer, dataset)
        return Evaluation(config, rows_of(entries, list, {}), time.perf_counter() - started, confusion=confusion)
    scorers = {config.model.kind: own}
    if dataset.pictures:
        sample = dataset.thinned(5)
        for name, (features, model) in controls(protocol.controls, config.features).items():
            control = Scorer(features, own.state if features == own.features else None, model, None, config.seed)
            known = Known(control.signals(sample.pictures), sample.class_numbers, None, config.seed)
            scorers[f"{name}, tuned on the test"] = replace(control, knowledge=model.fit(known))
    runner = EpisodeRunner()
    entries = [
        entry
        for split in protocol.unseen(dataset, config.seed)
        for entry in contest(protocol, protocol.episodes(split), scorers, runner)
    ]
    return Evaluation(config, rows_of(entries, protocol.headline, {}), time.perf_counter() - started)
