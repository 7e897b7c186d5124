"""The constellation paper's protocol (section 3.3): is the category present?"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from oneshot_jax.config.protocol import Episode, Outcome, Protocol, Split, draw_test_classes
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture
from oneshot_jax.evaluation import metrics
from oneshot_jax.evaluation.fair_pictures import Fair, trimmed
from oneshot_jax.fitting.extraction import read_all
from oneshot_jax.plugin import setting
from oneshot_jax.preprocessing.validation import equal_error_rate
from oneshot_jax.runtime.errors import OneshotError, note


def shuffled(pictures: Sequence[Picture], seed: int | list[int]) -> list[Picture]:
    return [pictures[row] for row in np.random.default_rng(seed).permutation(len(pictures)).tolist()]


def halves(pictures: Sequence[Picture], seed: int | list[int]) -> tuple[list[Picture], list[Picture]]:
    mixed = shuffled(pictures, seed)
    return mixed[: len(mixed) // 2], mixed[len(mixed) // 2 :]


def _aspect(picture: Picture) -> float:
    width, height = trimmed(picture.image()).size
    return width / height


class Detection(Protocol):
    """Equal-error rate between pictures of a category and as many background pictures."""

    controls: ClassVar[tuple[str, ...]] = ("size", "hog", "same features")
    yes_or_no: ClassVar[bool] = True

    shots: int = setting(1, "Examples of each category. With none, the prior alone.", ge=0)
    repeats: int = setting(10, "Draws of examples and test pictures for each category.", ge=1)
    form: Literal["fair", "paper"] = setting("fair", "'fair' hides picture size and borders; 'paper' does not.")
    categories: tuple[str, ...] = setting((), "The test categories. If the data has none of them, a fifth.")
    leave_one_out: bool = setting(False, "Fit for each category, with the other test categories known too.")
    test_pictures: int = setting(50, "Pictures of the category in an episode, at most.", ge=1)
    mistaught_repeats: int = setting(3, "Repeats in which the wrong-category control also runs.", ge=0)

    def _categories(self, dataset: Dataset, seed: int) -> list[str]:
        if not (found := dataset.named(self.categories, "protocol.categories")):
            found = draw_test_classes(dataset.classes, 0.2, seed)
            note(f"Testing on classes drawn at random: {', '.join(found)}.")
        return found

    def named_classes(self) -> Sequence[str]:
        return self.categories

    def for_arrays(self) -> Detection:
        return self.replace(form="paper")

    def _framed(self, pictures: Sequence[Picture]) -> list[Picture]:
        return [picture.edited(Fair()) if self.form == "fair" else picture for picture in pictures]

    def splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        categories = self._categories(dataset, seed)
        dataset.only(categories).require(classes=1, pictures=2 * max(self.shots, 1), purpose="Detection")
        if self.leave_one_out and not dataset.background:
            raise OneshotError(
                "protocol.leave_one_out needs a folder of background pictures, named in data.background: "
                "the other test categories are fitted on, so they cannot stand in for it."
            )
        # The same halves whatever the seed, so that no background picture is ever both tuned and tested on.
        for_fitting, for_testing = halves(dataset.background, 0)
        for tested in [[category] for category in categories] if self.leave_one_out else [categories]:
            known = dataset.without(tested)
            known = replace(known, pictures=self._framed(known.pictures), background=self._framed(for_fitting))
            yield Split(known, replace(dataset.only(categories), background=for_testing), seed, tested)

    def unseen(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        yield Split(dataset.only([]), dataset.only(dataset.matching(*self.categories) or dataset.classes), seed)

    def episodes(self, split: Split) -> list[Episode]:
        split.test.require(classes=1, pictures=2 * max(self.shots, 1), purpose="Detection")
        tested = split.tested or split.test.classes
        return [episode for category in tested for episode in self._of_category(split.test, category, split.seed)]

    def _of_category(self, test: Dataset, category: str, seed: int) -> Iterator[Episode]:
        stream = [seed, zlib.crc32(category.encode())]
        teaching, present = halves(test.only([category]).pictures, stream)
        others = [halves(test.at(rows), stream) for label, rows in test.rows.items() if label != category]
        absent = [*test.background] or halves([p for _, testing in others for p in testing], stream)[1]
        if not absent:
            raise OneshotError("Detection needs background pictures, or more than one test category.")
        present, absent = present[: 2 * self.test_pictures], absent[: 2 * self.test_pictures]
        if self.form == "fair":
            aspects = np.resize(read_all(_aspect, present), len(absent)).tolist()
            absent = [picture.edited(Fair(aspect)) for picture, aspect in zip(absent, aspects, strict=True)]
        teaching, present = self._framed(teaching), self._framed(present)
        count = min(self.test_pictures, len(present), len(absent))
        for repeat in range(self.repeats):
            rng = np.random.default_rng([*stream, repeat])
            queries = [pool[row] for pool in (present, absent) for row in rng.permutation(len(pool))[:count]]
            examples = [teaching[row] for row in rng.permutation(len(teaching))[: self.shots]]
            episode = Episode([examples], queries, np.repeat([0, -1], count), category, repeat)
            yield episode
            if repeat < self.mistaught_repeats and self.shots:
                yield episode._replace(examples=[[]], control="prior only")
                if others:
                    wrong = others[repeat % len(others)][0][: self.shots]
                    yield episode._replace(examples=[self._framed(wrong)], control="taught the wrong category")

    def judge(
        self, episodes: Sequence[Episode], scores: Sequence[np.ndarray], calibrated: bool, is_control: bool
    ) -> dict[str, Outcome]:
        outcomes = {}
        for category in dict.fromkeys(episode.task for episode in episodes):
            own = [(s[:, 0], e.truth == 0) for e, s in zip(episodes, scores, strict=True) if e.task == category]
            asked = np.array([len(present) for _, present in own])
            wrong = asked * [equal_error_rate(found[present], found[~present]) for found, present in own]
            outcomes[category] = metrics.binary_outcome(wrong, asked, *map(np.concatenate, zip(*own, strict=True)))
        return outcomes
