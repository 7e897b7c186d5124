"""Finding things in scenes: average precision at an overlap of a half, presence, and calibration."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from oneshot_jax.config.protocol import Episode, Outcome, Protocol, Split, random_splits
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.scenes import Scenes
from oneshot_jax.evaluation import metrics
from oneshot_jax.plugin import setting
from oneshot_jax.preprocessing.validation import equal_error_rate
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.streams import Stream

BOXES, PRESENCE = "boxes (1 - AP)", "presence"
LEAST_PROBABILITY = 1e-4
_CALIBRATED_ABOVE = 0.1


class Found(NamedTuple):
    """An episode's detections."""

    scene: Int[np.ndarray, " found"]
    thing: Int[np.ndarray, " found"]
    box: Float[np.ndarray, "found 4"]
    probability: Float[np.ndarray, " found"]

    @classmethod
    def of(cls, each: Sequence[Any]) -> Found:
        """From each scene's instances."""
        return trees.concatenate(
            [
                cls(np.full(len(own.thing), scene), own.thing, own.box, own.probability)
                for scene, own in enumerate(each)
            ]
        )


def average_precision(probability: np.ndarray, is_hit: np.ndarray, instances: int) -> float:
    """The area under the envelope of precision against recall."""
    is_hit = is_hit[np.argsort(-probability, kind="stable")]
    precision = np.cumsum(is_hit) / np.arange(1, len(is_hit) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1] @ is_hit / instances)


def _outcome(
    errors: Sequence[Sequence[float]], claims: Sequence[tuple[np.ndarray, np.ndarray]], least: float
) -> Outcome:
    """A unit is a label."""
    probability, happened = trees.concatenate(claims)
    probability, happened = trees.take(
        (probability, happened), probability >= min(least, probability.max(initial=0))
    )
    loss = metrics.log_loss(np.where(happened, probability, 1 - probability))
    return Outcome(np.array([np.mean(own) for own in errors]), np.ones(len(errors)), probability, happened, loss)


class Localisation(Protocol):
    """Teach things by their boxes, and find them in every other picture."""

    controls: ClassVar[tuple[str, ...]] = ()

    test_classes: float = setting(0.5, "Labels to test on: a count, or a share.", gt=0)
    rounds: int = setting(3, "Times that each label is taught, from other pictures.", ge=1)
    together: bool = setting(
        True, "Teach all labels at once. Otherwise each is sought alone, among untaught things."
    )
    least_size: float = setting(
        0.1, "Boxes with no side of this share of the picture's width do not count.", ge=0, le=1
    )

    def splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        Scenes(dataset)
        return random_splits(dataset, self.test_classes, range(seed, seed + self.repeats))

    def scenes(self, episode: Episode) -> Scenes:
        """Its queries are the true boxes, and any pictures of nothing. Labels are the things' numbers."""
        rows = np.flatnonzero(episode.truth >= 0).tolist()
        others = [episode.queries[row] for row in np.flatnonzero(episode.truth < 0).tolist()]
        return Scenes(
            Dataset([episode.queries[row] for row in rows], episode.truth[rows].astype(str).tolist(), others),
            self.least_size,
        )

    def episode(self, dataset: Dataset, examples: dict[str, Sequence[Any]]) -> Episode:
        """The things are in the order of `examples`. A label may have none, and sit this episode out."""
        numbers = {label: number for number, label in enumerate(examples)}
        truth = [numbers.get(label, -1) for label in dataset.labels] + [-1] * len(dataset.background)
        return Episode(list(examples.values()), [*dataset.pictures, *dataset.background], np.array(truth))

    def teams(self, labels: Sequence[str]) -> list[Sequence[str]]:
        """Those that are sought in one search."""
        return [labels] if self.together else [[label] for label in labels]

    def episodes(self, split: Split) -> list[Episode]:
        able = Scenes(split.test, self.least_size).examples(Stream.EPISODES.rng(split.seed))
        if not (able := {label: rows for label, rows in able.items() if len(rows) > self.shots}):
            raise OneshotError(f"Testing needs a label with boxes in {self.shots + 1} pictures.")
        ends = range(self.shots, min(self.shots * self.rounds, max(map(len, able.values()))) + 1, self.shots)
        lessons = (
            {label: split.test.at(able[label][end - self.shots : end]) for label in team if end <= len(able[label])}
            for end in ends
            for team in self.teams(list(able))
        )
        return [
            self.episode(split.test, {label: taught.get(label, []) for label in able})
            for taught in lessons
            if taught
        ]

    def _trials(self, episode: Episode, found: Found) -> Iterator[tuple[int, float, Any, Any]]:
        """For each thing: its AP, and its claims and their truth, box by box and then picture by picture."""
        scenes, found = self.scenes(episode), trees.take(found, np.argsort(-found.probability, kind="stable"))
        for thing, examples in enumerate(episode.examples):
            sources, own = {example.file_digest for example in examples}, trees.take(found, found.thing == thing)
            is_unseen = np.array([picture.file_digest not in sources for picture in scenes.pictures])
            rows = scenes.dataset.rows.get(str(thing), np.zeros(0, int))
            counted = scenes.scene[rows[scenes.counts[rows] & is_unseen[scenes.scene[rows]]]]
            if not examples or not len(counted):
                continue
            hits, best = np.where(is_unseen[own.scene], 0, -1), np.zeros(len(is_unseen))
            is_there = np.isin(np.arange(len(best)), scenes.scene[rows])
            for scene in np.flatnonzero(is_unseen & is_there).tolist():
                hits[own.scene == scene] = scenes.hits(str(thing), scene, own.box[own.scene == scene])
            np.maximum.at(best, own.scene, own.probability)
            is_asked = is_unseen & (~is_there | np.isin(np.arange(len(best)), counted))
            claims = own.probability[hits >= 0], hits[hits >= 0] == 1
            yield thing, average_precision(*claims, len(counted)), claims, (best[is_asked], is_there[is_asked])

    def judge(
        self, episodes: Sequence[Episode], scores: Sequence[Any], calibrated: bool, is_control: bool
    ) -> dict[str, Outcome]:
        """The scores are each episode's `Found`."""
        misses, errors, boxes, pictures = defaultdict(list), defaultdict(list), [], []
        for pair in zip(episodes, scores, strict=True):
            for thing, precision, claims, (best, is_there) in self._trials(*pair):
                misses[thing].append(1 - precision)
                boxes.append(claims)
                if not is_there.all():
                    errors[thing].append(equal_error_rate(best[is_there], best[~is_there]))
                    pictures.append((best, is_there))
        if not any(len(probability) for probability, _ in boxes):
            raise OneshotError(
                "Nothing can be judged: no taught thing both has a box in an unseen picture and was found."
            )
        outcomes = {BOXES: _outcome(list(misses.values()), boxes, _CALIBRATED_ABOVE)}
        return outcomes | ({PRESENCE: _outcome(list(errors.values()), pictures, 0)} if errors else {})

    def headline(self, tasks: Sequence[str]) -> Sequence[str]:
        return [BOXES] if BOXES in tasks else tasks
