"""Running episodes: learn each class, score each query."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oneshot_jax.config.protocol import Episode, Protocol
from oneshot_jax.data.pictures import Picture
from oneshot_jax.evaluation.localisation import LEAST_PROBABILITY, Found, Localisation
from oneshot_jax.evaluation.results import Entry
from oneshot_jax.fitting import searching
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.fitting.side_by_side import Job, Scored, run_jobs
from oneshot_jax.model.optional import Meaning
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.progress import track


class EpisodeRunner:
    """Keeps each picture's signals, so that other models on the same features do not extract them again."""

    def __init__(self) -> None:
        self._signals: dict[Any, dict[bytes, Any]] = defaultdict(dict)

    def _signals_of(self, scorer: Scorer, pictures: dict[bytes, Picture]) -> Any:
        kept = self._signals[scorer.features, trees.digest(scorer.state)]
        if new := [digest for digest in pictures if digest not in kept]:
            signals = scorer.signals([pictures[digest] for digest in new])
            kept.update((digest, trees.take(signals, row)) for row, digest in enumerate(new))
        return trees.stack([kept[digest] for digest in pictures])

    def _codes(self, scorer: Scorer, pictures: dict[bytes, Picture]) -> Any:
        return scorer.encode(self._signals_of(scorer, pictures))

    def found(
        self,
        scorer: Scorer,
        protocol: Localisation,
        episode: Episode,
        posteriors: Sequence[Any] = (),
        meaning: Meaning = "auto",
    ) -> Found:
        """What a search of the episode's scenes gives. `posteriors` stand in for learning its examples."""
        searching.finder(scorer)
        things = np.flatnonzero([len(examples) for examples in episode.examples])
        examples = ({picture.digest: picture for picture in episode.examples[thing]} for thing in things.tolist())
        posteriors = posteriors or scorer.learn_many([self._codes(scorer, own) for own in examples])
        signals = self._signals_of(
            scorer, {picture.digest: picture for picture in protocol.scenes(episode).pictures}
        )
        found = Found.of(searching.searcher(scorer, posteriors, LEAST_PROBABILITY, meaning)(signals))
        return found._replace(thing=things[found.thing])

    def scores(self, scorer: Scorer, episodes: Sequence[Episode]) -> list[np.ndarray]:
        """Each episode's log Bayes factors, queries x classes."""
        pictures = {p.digest: p for e in episodes for group in (*e.examples, e.queries) for p in group}
        codes, row_of = self._codes(scorer, pictures), {digest: row for row, digest in enumerate(pictures)}
        unusable = scorer.unusable(codes)

        def rows(pictures: Sequence[Picture]) -> np.ndarray:
            return np.array([row_of[picture.digest] for picture in pictures], int)

        def usable(examples: Sequence[Picture]) -> np.ndarray | None:
            """`None` if there were examples and none can be used: nothing is learned, so nothing is found."""
            own = np.array([row for row in rows(examples) if row not in unusable], int)
            return own if len(own) or not examples else None

        def factors(classes: list[np.ndarray | None], job: Job, scored: list[Scored]) -> np.ndarray:
            found = np.full((len(job.queries), len(classes)), -np.inf)
            for column, one in zip(np.flatnonzero([own is not None for own in classes]), scored, strict=True):
                found[:, column] = scorer.calibration.apply(*one) if scorer.calibration else one.raw
            return found

        taught = [list(map(usable, episode.examples)) for episode in episodes]
        jobs = [
            Job([own for own in classes if own is not None], rows(episode.queries))
            for classes, episode in zip(taught, episodes, strict=True)
        ]
        results = track(run_jobs(scorer, codes, jobs), "Testing", len(jobs))
        return list(map(factors, taught, jobs, results, strict=True))


def contest(
    protocol: Protocol, episodes: Sequence[Episode], scorers: Mapping[str, Scorer], runner: EpisodeRunner
) -> list[Entry]:
    """The first scorer is the model, and the others are controls. All meet the same episodes."""
    entries = []
    for position, (name, scorer) in enumerate(scorers.items()):
        for mistaught in dict.fromkeys(episode.control for episode in episodes) if position == 0 else [""]:
            if mistaught == "prior only" and scorer.untaught() is None:
                continue
            own = [episode for episode in episodes if episode.control == mistaught]
            is_control, calibrated = bool(position or mistaught), scorer.is_calibrated
            scores: Sequence[Any] = (
                [runner.found(scorer, protocol, episode) for episode in own]
                if isinstance(protocol, Localisation)
                else runner.scores(scorer, own)
            )
            outcomes = protocol.judge(own, scores, calibrated, is_control)
            entries += [Entry(mistaught or name, is_control, calibrated, *item) for item in outcomes.items()]
    return entries
