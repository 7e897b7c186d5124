"""Omniglot's published one-shot runs (Lake, Salakhutdinov and Tenenbaum, 2015)."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from oneshot_jax.config.protocol import Episode, Outcome, Protocol, Split
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture
from oneshot_jax.evaluation.n_way import judge_choices
from oneshot_jax.plugin import setting
from oneshot_jax.runtime.errors import OneshotError

ANSWERS = "class_labels.txt"


class OfficialRuns(Protocol):
    """Fixed within-alphabet runs: folders with `training`, `test` and a `class_labels.txt` that pairs them."""

    brings_its_own_test: ClassVar[bool] = True

    shots: int = setting(1, "The runs have one example of each class.", ge=1, le=1)

    def splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        self.episodes(Split(dataset, dataset, seed))  # Missing runs are reported before the fit, not after.
        known = dataset.without(dataset.matching("run*/training", "run*/test"))
        return (Split(known, dataset.only([]), seed + repeat) for repeat in range(self.repeats))

    def episodes(self, split: Split) -> list[Episode]:
        files = {file.parts: file for file in split.test.files}
        episodes: list[Episode] = []
        for answers in (file for file in split.test.files if file.parts[-1] == ANSWERS):
            try:
                paths = [path.split("/")[1:] for path in answers.read().decode("utf-8-sig").split()]
                listed = [files[(*answers.parts[:-1], *path)] for path in paths]
            except (KeyError, UnicodeError) as error:
                raise OneshotError(f"{answers.name}: names a picture that is not there ({error}).") from error
            pictures = [Picture(file.name, file.read) for file in listed]
            examples, queries = [[picture] for picture in pictures[1::2]], pictures[::2]
            episodes.append(Episode(examples, queries, np.arange(len(queries)), unit=len(episodes)))
        if not episodes:
            raise OneshotError(
                f"The data holds no official runs (folders with a {ANSWERS}). Give a folder that also holds "
                "all_runs.zip, or draw fresh episodes: --set protocol.kind=n-way --set protocol.within_groups=true."
            )
        return episodes

    def judge(
        self, episodes: Sequence[Episode], scores: Sequence[np.ndarray], calibrated: bool, is_control: bool
    ) -> dict[str, Outcome]:
        return judge_choices(episodes, scores, own_threshold=True)
