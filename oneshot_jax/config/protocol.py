"""What every protocol does: divide the classes, draw episodes, and judge the scores."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture
from oneshot_jax.plugin import Plugin, setting
from oneshot_jax.runtime.errors import OneshotError, note


class Split(NamedTuple):
    known: Dataset
    test: Dataset
    seed: int
    tested: Sequence[str] = ()
    """If only some of the test classes are unseen by this fit, those."""


class Episode(NamedTuple):
    """Teach each class its examples, then score every query against every class."""

    examples: Sequence[Sequence[Picture]]
    queries: Sequence[Picture]
    truth: np.ndarray
    """Each query's class, or -1 for none."""
    task: str = ""
    """Episodes of one task share a row of the results."""
    unit: int = 0
    """Episodes of one unit fail together, so intervals resample units."""
    control: str = ""
    """Names a control that is the model itself, mistaught."""


class Outcome(NamedTuple):
    """The decisions of one contender on one task."""

    wrong: np.ndarray
    """The number of errors in each unit."""
    asked: np.ndarray
    probability: np.ndarray
    """What was claimed, for each decision."""
    happened: np.ndarray
    """Whether it came true."""
    log_loss: np.ndarray


class Protocol(Plugin):
    group: ClassVar[str] = "protocols"
    controls: ClassVar[tuple[str, ...]] = ("pixels", "same features")
    yes_or_no: ClassVar[bool] = False
    brings_its_own_test: ClassVar[bool] = False

    shots: int = setting(1, "Examples of each class.", ge=1)
    repeats: int = setting(1, "Repeats, with seeds counting up from the config's.", ge=1)

    @abstractmethod
    def splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        """Known and test classes, once for each fit."""

    def unseen(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        """The same for a model fitted elsewhere: every class is a test class."""
        return (Split(dataset.only([]), dataset, seed + repeat) for repeat in range(self.repeats))

    @abstractmethod
    def episodes(self, split: Split) -> list[Episode]: ...

    @abstractmethod
    def judge(
        self, episodes: Sequence[Episode], scores: Sequence[np.ndarray], calibrated: bool, is_control: bool
    ) -> dict[str, Outcome]:
        """Outcomes by task, from each episode's queries x classes scores."""

    def named_classes(self) -> Sequence[str]:
        """Any that it is set to test on."""
        return ()

    def for_other_data(self) -> Protocol:
        """With sizes that shrink to fit: a saved model's were chosen for the data that it was fitted on."""
        return self

    def for_arrays(self) -> Protocol:
        """The same for signals that are not pictures."""
        return self

    def headline(self, tasks: Sequence[str]) -> Sequence[str]:
        """The tasks whose mean is the protocol's error."""
        return tasks


def draw_test_classes(classes: Sequence[str], wanted: float, seed: int, least: int = 2) -> list[str]:
    """`wanted` is a count or a share. A count that leaves too few known classes becomes a third."""
    count = round(wanted * len(classes)) if wanted < 1 else int(wanted)
    if wanted >= 1 and len(classes) - count < max(4, len(classes) // 4):
        note(f"{count} test classes of {len(classes)} would leave too few known ones, so a third are used.")
        count = len(classes) // 3
    count = max(count, least)
    if len(classes) - count < 4:
        raise OneshotError(
            f"Evaluating needs {count} test classes and at least 4 known ones, and the data has {len(classes)} "
            f"in all ({', '.join(classes)}). A class is a folder of pictures."
        )
    return np.random.default_rng(seed).permutation(classes)[:count].tolist()


def random_splits(dataset: Dataset, wanted: float, seeds: range) -> Iterator[Split]:
    for seed in seeds:
        test = draw_test_classes(dataset.classes, wanted, seed)
        yield Split(dataset.without(test), dataset.only(test), seed)
