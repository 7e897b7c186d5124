"""Fitting a scorer on known classes, and calibrating it on classes that it did not train on."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from oneshot_jax.data.dataset import Dataset, shuffled_by_group
from oneshot_jax.data.scenes import Scenes
from oneshot_jax.fitting import searching
from oneshot_jax.fitting.calibration import fit_calibration
from oneshot_jax.fitting.extraction import check_readable, extract
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.fitting.trials import run_trials
from oneshot_jax.model import Features, Known, Model, optional
from oneshot_jax.programs.realisation import announce_inference, realised
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.streams import Stream
lazy from oneshot_jax.config.schema import CalibrationSettings


def held_out_classes(
    groups: np.ndarray, settings: "CalibrationSettings", seed: int, keep_groups: bool = False
) -> list[np.ndarray]:
    """The class numbers that each fold holds out, with classes of one group side by side."""
    rng = Stream.CALIBRATION_FOLDS.rng(seed)
    count = settings.folds_for(len(groups))
    order = shuffled_by_group(groups, rng)
    share = 1 / count if count > 1 else settings.held_out
    if keep_groups or (groups.max() + 1) * share < 2:
        # No whole group can be spared, so every fold gets some of each.
        order = order[np.argsort(np.arange(len(order)) * (5**0.5 - 1) / 2 % 1)]
    if count > 1:
        folds = np.array_split(order, min(count, len(order) // 2))
    else:
        folds = [order[: np.clip(round(share * len(order)), 2, len(order) - 2)]]
    return [fold[np.argsort(groups[fold], kind="stable")] for fold in folds]


def _needs_calibrating(model: Model, settings: "CalibrationSettings") -> bool:
    calibrates_itself = isinstance(model, optional.LearnsTogether) and model.has_fast_path()
    return bool(settings.folds) and not calibrates_itself


class Fitter:
    """Fits on one set of known classes, reusing features and earlier fits wherever they are the same."""

    def __init__(self, known: Dataset, seed: int):
        self.known, self.seed = known, seed
        self._extracted: dict[Any, tuple[Any, Any, Any]] = {}
        self._announced: set[Model] = set()
        self._latest: dict[Any, Scorer] = {}
        self._calibrated: dict[Any, tuple[Any, Scorer]] = {}

    def _realised(self, model: Model) -> Model:
        if model not in self._announced:
            announce_inference(model)
        self._announced |= {model, own := realised(model)}
        return own

    def continue_from(self, scorer: Scorer, settings: "CalibrationSettings") -> None:
        """Offer a saved fit, on the same classes, for the model to extend."""
        held_out = self._never_trained_on(scorer.model, settings)
        self._latest[scorer.features, scorer.model.kind, held_out] = scorer
        self._features(scorer.features, held_out, scorer.state)

    def _folds(self, model: Model, settings: "CalibrationSettings") -> list[np.ndarray]:
        return held_out_classes(self.known.groups, settings, self.seed, isinstance(model, optional.Grouped))

    def _never_trained_on(self, model: Model, settings: "CalibrationSettings") -> tuple[int, ...]:
        folds = self._folds(model, settings) if _needs_calibrating(model, settings) else []
        return tuple(folds[0]) if len(folds) == 1 else ()

    def _without(self, numbers: tuple[int, ...]) -> Dataset:
        classes = self.known.classes
        return self.known.without(classes[number] for number in numbers)

    def trained_on(self, model: Model, settings: "CalibrationSettings") -> Dataset:
        return self._without(self._never_trained_on(realised(model), settings))

    def _features(self, features: Features, held_out: tuple[int, ...], state: Any = None) -> tuple[Any, Any, Any]:
        """The state, and the signals of the known and of the background pictures."""
        key = features, held_out if features.trained else ()
        if key not in self._extracted:
            if features.trained:
                check_readable(features, [*self.known.pictures, *self.known.background])
            if state is None:
                state = features.fit(self._without(key[1]), self.seed)
            count = len(self.known.pictures)
            signals = extract(features, state, [*self.known.pictures, *self.known.background])
            self._extracted[key] = (
                state,
                *(trees.take(signals, s) for s in (slice(count), slice(count, None))),
            )
        return self._extracted[key]

    def _known(self, features: Features, held_out: tuple[int, ...], turn: int = 0) -> Known:
        _, signals, background = self._features(features, held_out)
        if not self.known.background:
            background = signals
        elif held_out:
            background = trees.take(background, np.flatnonzero(~self._held_out_background(turn)))
        groups = self.known.groups
        known = Known(
            signals, self.known.class_numbers, background, self.seed, groups=groups, labels=self.known.classes
        )
        return known.of_classes(~np.isin(np.arange(len(groups)), held_out)) if held_out else known

    def train(
        self,
        features: Features,
        model: Model,
        held_out: tuple[int, ...] = (),
        settled: Model | None = None,
        turn: int = 0,
    ) -> Scorer:
        """An uncalibrated scorer that has seen neither the held-out classes nor their share of background."""
        model = self._realised(model)
        earlier = self._latest.get(key := (features, model.kind, held_out))
        previous = earlier.knowledge if earlier and optional.can_extend(model, earlier.model) else None
        knowledge = trees.to_host(
            (settled or model).fit(replace(self._known(features, held_out, turn), previous=previous))
        )
        self._latest[key] = Scorer(features, self._features(features, held_out)[0], model, knowledge, self.seed)
        return self._latest[key]

    def _held_out_background(self, turn: int) -> np.ndarray:
        """A quarter of it, and another at each fold's turn."""
        count = len(self.known.background)
        return ((np.arange(count) + turn) % 4 == 3) & (count >= 4)

    def fit(self, features: Features, model: Model, settings: "CalibrationSettings") -> Scorer:
        asked, answer = self._calibrated.get((features, model.kind), (None, None))
        if answer is None or asked != (model, settings):
            answer = self._fit(features, self._realised(model), settings)
            self._calibrated[features, model.kind] = (model, settings), answer
        return answer

    def _fit(self, features: Features, model: Model, settings: "CalibrationSettings") -> Scorer:
        if not _needs_calibrating(model, settings):
            self.known.require(classes=2, pictures=2, purpose="Fitting")
            return self.train(features, model)
        if searching.can_find(model):
            examples = searching.known_examples(scenes := Scenes(self.known), self.seed)
            described = replace(self.known.select(np.concatenate(list(examples.values()))), background=())
            return searching.calibrated(Fitter(described, self.seed).train(features, model), scenes, examples)
        self.known.require(classes=4, pictures=2, purpose="Fitting and calibrating")
        folds = self._folds(model, settings)
        trials, settled = defaultdict(list), model.settled(self._known(features, ())) if len(folds) > 1 else model
        for turn, fold in enumerate(folds):
            scorer = self.train(features, model, tuple(fold), settled, turn)
            _, signals, background = self._features(features, tuple(fold))
            background = trees.take(background, np.flatnonzero(self._held_out_background(turn)))
            lessons = -(-settings.lessons // len(folds))
            for level, tried in run_trials(scorer, self.known, signals, background, fold, settings, lessons):
                trials[level].append(tried._replace(scores=tried.scores / scorer.terms()))
        levels = {level: trees.concatenate(found) for level, found in sorted(trials.items())}
        levels = {k: tried for k, tried in levels.items() if len(set(tried.same[np.isfinite(tried.scores)])) == 2}
        if not levels:
            raise OneshotError("Too few of the known pictures can be scored to calibrate on. Are they blank?")
        if len(folds) > 1:
            scorer = self.train(features, model, (), settled)
        calibration = fit_calibration(levels)
        return replace(scorer, calibration=calibration.for_terms(scorer.terms()))
