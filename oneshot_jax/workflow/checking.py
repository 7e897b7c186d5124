"""`check`: whether a model suits the data, its inference works, and its prior is in conflict."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oneshot_jax.config.loading import load_config
from oneshot_jax.config.schema import Config
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.evaluation.detection import shuffled
from oneshot_jax.evaluation.results import versions
from oneshot_jax.fitting.extraction import check_files
from oneshot_jax.programs.simulation import CannotSimulate
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.notebook import html_table
from oneshot_jax.runtime.streams import Stream
from oneshot_jax.training import open_data
from oneshot_jax.workflow.declared import Declared
from oneshot_jax.workflow.held_out import fitter_for, usable
from oneshot_jax.workflow.predictive_check import predictive_check
from oneshot_jax.workflow.sensitivity_check import sensitivity_check
from oneshot_jax.workflow.simulation_check import run_simulations, simulation_check

_CHECKS = ("predictive", "simulation", "sensitivity")
_VERDICTS = {True: "passed", False: "FAILED", None: "not run"}


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """What `check` gives. Each part has `passed`, which is `None` if it could not be run, and a `message`."""

    config: Config
    classes: list[str]
    predictive: dict[str, Any]
    simulation: dict[str, Any]
    sensitivity: dict[str, Any]
    ranks: dict[str, np.ndarray]
    """By site: simulated classes x entries, from 0 to 1."""

    @property
    def passed(self) -> bool:
        return all(getattr(self, name)["passed"] for name in _CHECKS)

    def as_json(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in _CHECKS}
        return found | {"classes": self.classes, "config": self.config.table(), "versions": versions()}

    def table(self) -> list[dict[str, str]]:
        parts = ((name, getattr(self, name)) for name in _CHECKS)
        return [
            {"check": name, "result": _VERDICTS[own["passed"]], "finding": own["message"]} for name, own in parts
        ]

    def __repr__(self) -> str:
        return "\n".join(f"{row['check']}: {row['result']}. {row['finding']}" for row in self.table())

    def _repr_html_(self) -> str:
        return html_table(f"Checks of {self.config.model.kind}", self.table(), dict)


def _held_out(dataset: Dataset, config: Config) -> list[str]:
    dataset.require(classes=3, pictures=1, purpose="Checking")
    shots, sizes = config.compare.shots, {label: len(rows) for label, rows in dataset.rows.items()}
    if not (able := [label for label, size in sizes.items() if size > shots]):
        raise OneshotError(
            f"Checking with {shots} examples needs a class of {shots + 1} pictures, and the largest has "
            f"{max(sizes.values())}. Lower --shots."
        )
    named = [label for label in dataset.matching(*config.protocol.named_classes()) if label in able]
    order = dict.fromkeys([*named, *Stream.SPARED_CLASSES.rng(config.seed, 1).permutation(able).tolist()])
    return list(order)[: min(config.compare.classes, len(sizes) // 3)]


def check(config: Any, data: Any = None, *, changes: Mapping[str, Any] | None = None) -> Check:
    """Predictive checks, simulation-based calibration and prior sensitivity, on classes that the fit never saw.

    `compare.shots` is the number of examples. Arguments are as for `fit`.
    """
    config = load_config(config, changes)
    check_files(config.features, dataset := open_data(config, data))
    settings, classes = config.compare, _held_out(dataset, config)
    scorer = (
        fitter_for(dataset.without(classes), config).train(config.features, config.model).factor(settings.factor)
    )
    pictures = (
        shuffled(dataset.only([label]).pictures, config.seed)[: settings.shots + settings.queries]
        for label in classes
    )
    signals = [usable(scorer, own, settings.shots + 1)[1] for own in pictures]
    declared = Declared(scorer, signals[0])
    examples, held_out = (
        [declared.codes(trees.take(own, rows)) for own in signals]
        for rows in (slice(settings.shots), slice(settings.shots, None))
    )
    posteriors = scorer.learn_many([declared.for_scorer(own) for own in examples])
    found, ranks = {}, {}
    try:
        found["predictive"] = predictive_check(declared, held_out, posteriors, config.seed)
    except CannotSimulate as error:
        found["predictive"] = {"passed": None, "message": str(error)}
    try:
        simulations = run_simulations(declared, examples[0], settings.simulations, config.seed)
        found["simulation"], ranks = simulation_check(simulations, declared.method()), simulations.ranks
        found["sensitivity"] = sensitivity_check(declared, examples, posteriors, simulations, config.seed)
    except CannotSimulate as error:
        found["simulation"] = found["sensitivity"] = {"passed": None, "message": str(error)}
    return Check(config, classes, ranks=ranks, **found)
