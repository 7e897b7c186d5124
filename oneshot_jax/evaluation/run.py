"""`evaluate`: a config's protocol on unseen classes, beside its controls."""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import jax

from oneshot_jax.config.loading import load_config
from oneshot_jax.config.protocol import Split
from oneshot_jax.config.schema import Config
from oneshot_jax.evaluation.controls import controls
from oneshot_jax.evaluation.episodes import EpisodeRunner, contest
from oneshot_jax.evaluation.results import Entry, Evaluation, Exhibit, rows_of
from oneshot_jax.evaluation.sweep import FinishedRun, points
from oneshot_jax.fitting.extraction import check_files
from oneshot_jax.fitting.fitter import Fitter
from oneshot_jax.recognition.recognizer import Recognizer
from oneshot_jax.runtime.progress import track
from oneshot_jax.training import open_data
lazy from oneshot_jax.evaluation.saved import evaluate_saved

_CONTROL_PICTURES = 30  # Of each known class: enough for a mean and a threshold.


class _Bench:
    """One division into known and test classes, with all that the points of a sweep can share."""

    def __init__(self, split: Split, known_pictures: int | None):
        self.split, self.runner = split, EpisodeRunner()
        self.fitter = Fitter(split.known.within(known_pictures), split.seed)
        self.control_fitter = Fitter(split.known.thinned(_CONTROL_PICTURES), split.seed)

    def exhibit(self, config: Config) -> Exhibit:
        scorer = self.fitter.fit(config.features, config.model, config.calibration)
        return Exhibit(
            scorer,
            self.fitter.trained_on(config.model, config.calibration),
            config.protocol,
            config.protocol.episodes(self.split),
        )

    def resumed(self, config: Config, with_controls: bool) -> list[Entry]:
        """A sweep keeps what it finishes. Every process must run the same kernels, so only a lone one does."""
        if not config.sweep or jax.process_count() > 1:
            return self._run(config, with_controls)
        kept = FinishedRun(config, self.split, with_controls)
        if (entries := kept.read()) is None:
            kept.write(entries := self._run(config, with_controls))
        return entries

    def _run(self, config: Config, with_controls: bool) -> list[Entry]:
        episodes = config.protocol.episodes(self.split)
        scorers = {config.model.kind: self.fitter.fit(config.features, config.model, config.calibration)}
        if with_controls and config.protocol.shots:
            for name, (features, model) in controls(config.protocol.controls, config.features).items():
                fitter = self.fitter if features == config.features else self.control_fitter
                scorers[name] = fitter.fit(features, model, config.calibration)
        return contest(config.protocol, episodes, scorers, self.runner)


def evaluate(config: Any, data: Any = None, *, changes: Mapping[str, Any] | None = None) -> Evaluation:
    """Run a config's protocol, at every point of its sweep if it has one.

    Given a `Recognizer` instead, score that on labelled pictures. Other arguments are as for `fit`.
    """
    if isinstance(config, Recognizer):
        return evaluate_saved(config, data, changes or {})
    started, config = time.perf_counter(), load_config(config, changes)
    sweep, dataset = points(config), open_data(config, data)
    check_files(config.features, dataset)
    # Points that divide the classes alike share fits. Controls run once for each way of testing.
    divisions = defaultdict(list)
    first_of_its_test: dict[Any, int] = {}
    for number, (_, point) in enumerate(sweep):
        divisions[point.seed, point.protocol.replace(shots=1)].append(number)
        first_of_its_test.setdefault((point.seed, point.protocol, point.features), number)
    own = [point for _, point in sweep].index(config)
    entries: list[list[Entry]] = [[] for _ in sweep]
    shown: list[_Bench] = []
    for (seed, protocol), numbers in divisions.items():
        most_shots = max(sweep[number][1].protocol.shots for number in numbers)
        splits = list(protocol.replace(shots=most_shots).splits(dataset, seed))
        for split in track(splits, "Repeats", len(splits)):
            bench = _Bench(split, config.data.known_pictures)
            for number in numbers:
                entries[number] += bench.resumed(sweep[number][1], number in first_of_its_test.values())
            if own in numbers and bench.split.seed == seed:
                shown.append(bench)
    rows = [
        row
        for number in dict.fromkeys([own, *range(len(sweep))])
        for row in rows_of(entries[number], sweep[number][1].protocol.headline, sweep[number][0])
    ]
    return Evaluation(
        config, rows, time.perf_counter() - started, lambda: [bench.exhibit(sweep[own][1]) for bench in shown]
    )
