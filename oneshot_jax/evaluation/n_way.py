"""Choosing among several taught classes, with or without "none of these"."""

from collections.abc import Iterator, Sequence

import numpy as np

from oneshot_jax.config.protocol import Episode, Outcome, Protocol, Split, random_splits
from oneshot_jax.data.dataset import Dataset, group_numbers
from oneshot_jax.evaluation import metrics
from oneshot_jax.fitting.calibration import class_probabilities
from oneshot_jax.plugin import setting
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.streams import Stream


def choice_outcome(posterior: np.ndarray, truth: np.ndarray, units: np.ndarray) -> Outcome:
    """`posterior` has a last column for none, which a `truth` of -1 picks."""
    right = posterior.argmax(1) == truth % posterior.shape[1]
    loss = metrics.log_loss(posterior[np.arange(len(truth)), truth])
    return Outcome(*metrics.by_unit(units, ~right), posterior.max(1), right, loss)


def judge_choices(
    episodes: Sequence[Episode], scores: Sequence[np.ndarray], own_threshold: bool
) -> dict[str, Outcome]:
    """Without `own_threshold`, "none" is said below the threshold that does best on these very episodes."""
    factors, truth = np.concatenate(scores), np.concatenate([episode.truth for episode in episodes])
    units = np.repeat([episode.unit for episode in episodes], [len(episode.truth) for episode in episodes])
    taught = truth >= 0
    closed = choice_outcome(class_probabilities(factors[taught], np.inf), truth[taught], units[taught])
    outcomes = {f"{factors.shape[1]}-way": closed}
    if not taught.all():
        outcomes["open set"] = choice_outcome(class_probabilities(factors, 1.0), truth, units)
    if not taught.all() and not own_threshold:
        best, right = factors.max(1), factors.argmax(1) == truth
        accepted = best > metrics.best_threshold(best, np.where(taught, right, -1))
        wrong, _ = metrics.by_unit(units, np.where(accepted, ~right, taught))
        outcomes["open set"] = outcomes["open set"]._replace(wrong=wrong)
    return outcomes


class NWay(Protocol):
    """N-way k-shot classification. With `untaught` classes, half the queries are of those."""

    test_classes: float = setting(0.4, "Classes kept for testing: a share, or a count.", gt=0)
    ways: int | None = setting(
        None, "Classes taught in an episode. Unset, as many as can be, up to most_ways.", ge=2
    )
    most_ways: int = setting(20, "See ways.", ge=2)
    untaught: int = setting(0, "Further classes whose right answer is none of these.", ge=0)
    queries: int = setting(2, "Queries of each taught class in an episode.", ge=1)
    draws: int = setting(50, "Episodes in each repeat.", ge=1)
    within_groups: bool = setting(False, "Keep each episode to one parent folder, such as an alphabet.")

    def for_other_data(self) -> NWay:
        return self.replace(ways=None, most_ways=self.ways or self.most_ways)

    def splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        dataset.require(classes=2, pictures=self.shots + 1, purpose="The n-way protocol")
        seeds = range(seed, seed + self.repeats)
        if not self.within_groups:
            yield from random_splits(dataset, self.test_classes, seeds)
            return
        classes, groups = np.array(dataset.classes), group_numbers(dataset.classes)
        if not groups.any():
            raise OneshotError("protocol.within_groups needs two or more folders, each of class folders.")
        wanted = self.test_classes * (len(classes) if self.test_classes < 1 else 1)
        for repeat_seed in seeds:
            order = np.random.default_rng(repeat_seed).permutation(groups.max() + 1)
            enough = np.searchsorted(np.cumsum(np.bincount(groups)[order]), wanted) + 1
            test = classes[np.isin(groups, order[: min(enough, len(order) - 1)])]
            yield Split(dataset.without(test), dataset.only(test), repeat_seed)

    def episodes(self, split: Split) -> list[Episode]:
        test, seed = split.test, split.seed
        test.require(classes=2 + bool(self.untaught), pictures=self.shots + 1, purpose="The n-way protocol")
        rng, classes = Stream.EPISODES.rng(seed), list(test.rows.values())
        groups = group_numbers(test.classes) * self.within_groups
        wanted = (self.ways or self.most_ways) + self.untaught
        size = min(wanted, int(np.bincount(groups).max()))
        if self.ways and size < wanted:
            others = f" with {self.untaught} untaught" * bool(self.untaught)
            raise OneshotError(
                f"protocol.ways = {self.ways}{others} needs {wanted} "
                f"test classes{' in one folder' * self.within_groups}, and there are {size}. Ask for fewer, or "
                "raise protocol.test_classes."
            )
        if size < 2 + bool(self.untaught):
            raise OneshotError("protocol.within_groups needs a folder with several classes in it.")
        untaught = max(size * self.untaught // wanted, bool(self.untaught))
        ways, episodes = size - untaught, []
        for number, group in enumerate(np.resize(np.flatnonzero(np.bincount(groups) >= size), self.draws)):
            chosen = [rng.permutation(classes[c]) for c in rng.permutation(np.flatnonzero(groups == group))[:size]]
            queries = np.concatenate([np.resize(rows[self.shots :], self.queries) for rows in chosen[:ways]])
            truth = np.repeat(np.arange(ways), self.queries)
            if untaught:
                strangers = np.resize(rng.permutation(np.concatenate(chosen[ways:])), len(queries))
                queries, truth = np.append(queries, strangers), np.append(truth, np.full(len(truth), -1))
            examples = [test.at(rows[: self.shots]) for rows in chosen[:ways]]
            episodes.append(Episode(examples, test.at(queries), truth, unit=number))
        return episodes

    def judge(
        self, episodes: Sequence[Episode], scores: Sequence[np.ndarray], calibrated: bool, is_control: bool
    ) -> dict[str, Outcome]:
        return judge_choices(episodes, scores, own_threshold=not is_control)

    def headline(self, tasks: Sequence[str]) -> Sequence[str]:
        return tasks[-1:]
