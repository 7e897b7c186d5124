"""Setting classes aside, so that a model can be examined on pictures that its fit never saw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oneshot_jax.config.schema import Config
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture
from oneshot_jax.evaluation.detection import halves, shuffled
from oneshot_jax.fitting.fitter import Fitter
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError, suggestion


def chosen_class(dataset: Dataset, config: Config, name: str | None) -> str:
    if name is None:
        return (dataset.matching(*config.protocol.named_classes()) or dataset.classes)[0]
    if not (found := dataset.matching(name)):
        raise OneshotError(f"The data has no class '{name}'. {suggestion(name, dataset.classes)}")
    return found[0]


def fitter_for(known: Dataset, config: Config) -> Fitter:
    """With the half of the background that is never tested on."""
    return Fitter(
        replace(known.within(config.data.known_pictures), background=halves(known.background, 0)[0]), config.seed
    )


def usable(scorer: Scorer, pictures: Sequence[Picture], least: int) -> tuple[list[Picture], Any]:
    """Those that can serve as examples, and their signals."""
    signals = scorer.signals(pictures)
    rows = scorer.usable(scorer.encode(signals), np.arange(len(pictures)))
    if len(rows) < least:
        raise OneshotError(f"Only {len(rows)} pictures can serve as examples, and {least} are needed.")
    return [pictures[row] for row in rows], trees.take(signals, rows)


class HeldOutClass:
    """One class's pictures to teach from, and queries: more of its own, and as many of anything else."""

    def __init__(self, dataset: Dataset, label: str, config: Config):
        dataset.require(classes=3 if dataset.background else 4, pictures=1, purpose="Comparing")
        dataset.only([label]).require(classes=1, pictures=config.compare.shots + 1, purpose="Comparing")
        settings, known = config.compare, dataset.without([label])
        if not (absent := halves(dataset.background, 0)[1]):
            rivals = known.classes[: max(len(known.classes) // 10, 1)]
            known, absent = known.without(rivals), shuffled(known.only(rivals).pictures, config.seed)
        own = shuffled(dataset.only([label]).pictures, config.seed)
        held_out = min(settings.queries, len(own) - settings.shots, max(len(own) // 2, 1))
        self.label, self.shots = label, settings.shots
        self.teaching = own[held_out:][: settings.shots * settings.episodes]
        self.queries = own[:held_out] + absent[: settings.queries]
        self.present = np.arange(len(self.queries)) < held_out
        self.fitter = fitter_for(known, config)

    def episodes(self, scorer: Scorer) -> list[list[Picture]]:
        """Sets of examples that share no picture."""
        pictures, _ = usable(scorer, self.teaching, self.shots)
        return [
            pictures[start : start + self.shots] for start in range(0, len(pictures) - self.shots + 1, self.shots)
        ]
