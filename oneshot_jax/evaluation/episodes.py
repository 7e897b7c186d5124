"""Running episodes: learn each class, score each query."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oneshot_jax.config.protocol import Episode, Protocol
from oneshot_jax.data.pictures import Picture
from oneshot_jax.evaluation.results import Entry
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.machines import machine_map
from oneshot_jax.runtime.progress import track


class EpisodeRunner:
    """Keeps each picture's signals, so that other models on the same features do not extract them again."""

    def __init__(self) -> None:
        self._signals: dict[Any, dict[bytes, Any]] = defaultdict(dict)

    def _codes(self, scorer: Scorer, pictures: dict[bytes, Picture]) -> Any:
        kept = self._signals[scorer.features, trees.digest(scorer.state)]
        if new := [digest for digest in pictures if digest not in kept]:
            signals = scorer.signals([pictures[digest] for digest in new])
            kept.update((digest, trees.take(signals, row)) for row, digest in enumerate(new))
        return scorer.encode(trees.stack([kept[digest] for digest in pictures]))

    def scores(self, scorer: Scorer, episodes: Sequence[Episode]) -> list[np.ndarray]:
        """Each episode's log Bayes factors, queries x classes."""
        pictures = {p.digest: p for e in episodes for group in (*e.examples, e.queries) for p in group}
        codes, row_of = self._codes(scorer, pictures), {digest: row for row, digest in enumerate(pictures)}
        unusable = scorer.unusable(codes)

        def of_class(examples: Sequence[Picture], queries: Any) -> np.ndarray:
            rows = [row for picture in examples if (row := row_of[picture.digest]) not in unusable]
            if examples and not rows:
                return np.full(trees.length(queries), -np.inf)  # Nothing was learned, so nothing is found.
            posterior = scorer.learn(trees.take(codes, np.array(rows))) if rows else untaught(scorer)
            return scorer.log_bayes_factors(posterior, len(rows), queries)

        def run(episode: Episode) -> np.ndarray:
            queries = trees.take(codes, np.array([row_of[picture.digest] for picture in episode.queries]))
            return np.stack([of_class(examples, queries) for examples in episode.examples], 1).ravel()

        sizes = [len(episode.queries) * len(episode.examples) for episode in episodes]
        scores = track(machine_map(run, episodes, sizes), "Testing", len(episodes))
        return [flat.reshape(len(episode.queries), -1) for flat, episode in zip(scores, episodes, strict=True)]


def untaught(scorer: Scorer) -> Any:
    if (posterior := scorer.untaught()) is None:
        raise OneshotError(f"The model '{scorer.model.kind}' cannot score without examples.")
    return posterior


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
            is_control, calibrated = bool(position or mistaught), scorer.calibration is not None
            outcomes = protocol.judge(own, runner.scores(scorer, own), calibrated, is_control)
            entries += [Entry(mistaught or name, is_control, calibrated, *item) for item in outcomes.items()]
    return entries
