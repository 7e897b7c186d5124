"""The chopping paper's protocol (section 4.2)."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from oneshot_jax.config.protocol import Episode, Outcome, Protocol, Split, random_splits
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.evaluation import metrics
from oneshot_jax.plugin import setting
from oneshot_jax.runtime.streams import Stream


class Pairs(Protocol):
    """Same thing or not? Half the pairs are, and all are of classes never seen in fitting."""

    yes_or_no: ClassVar[bool] = True

    test_classes: float = setting(0.2, "Classes kept for testing: a share, or a count.", gt=0)
    pairs: int = setting(2000, "Decisions in each repeat.", ge=2)
    queries: int = setting(1, "Pictures of its class, and as many of others, set against each example.", ge=1)

    def splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        dataset.require(classes=2, pictures=self.shots + 1, purpose="The pair protocol")
        return random_splits(dataset, self.test_classes, range(seed, seed + self.repeats))

    def episodes(self, split: Split) -> list[Episode]:
        test, seed = split.test, split.seed
        test.require(classes=2, pictures=self.shots + 1, purpose="The pair protocol")
        rng, classes = Stream.EPISODES.rng(seed), list(test.rows.values())
        truth, episodes = np.repeat([0, -1], self.queries), []
        for number in np.resize(rng.permutation(len(classes)), -(-self.pairs // len(truth))):
            own = rng.permutation(classes[number])
            others = (number + rng.integers(1, len(classes), self.queries)) % len(classes)
            queries = [*np.resize(own[self.shots :], self.queries), *(rng.choice(classes[o]) for o in others)]
            episodes.append(Episode([test.at(own[: self.shots])], test.at(queries), truth, "pairs", int(number)))
        return episodes

    def judge(
        self, episodes: Sequence[Episode], scores: Sequence[np.ndarray], calibrated: bool, is_control: bool
    ) -> dict[str, Outcome]:
        log_odds = np.concatenate(scores)[:, 0]
        same = np.concatenate([episode.truth for episode in episodes]) == 0
        # Only a control may see the answers: one beside a saved model has no known classes to be tuned on.
        tuned_here = is_control and not calibrated
        threshold = metrics.best_threshold(log_odds, np.where(same, 1, -1)) if tuned_here else 0
        units = np.repeat([episode.unit for episode in episodes], 2 * self.queries)
        wrong, asked = metrics.by_unit(units, (log_odds > threshold) != same)
        return {"pairs": metrics.binary_outcome(wrong, asked, log_odds, same)}
