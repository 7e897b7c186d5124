"""An evaluation's table of results."""

import importlib.metadata
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from oneshot_jax.config.protocol import Episode, Outcome, Protocol
from oneshot_jax.config.schema import Config
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.evaluation import metrics
from oneshot_jax.evaluation.confusion import Confusion
from oneshot_jax.evaluation.localisation import BOXES, PRESENCE
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.runtime import notebook, trees

MEAN = "mean"


def versions() -> dict[str, str]:
    packages = ("oneshot_jax", "jax", "numpy", "numpyro", "pillow")
    return {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in packages}


class Entry(NamedTuple):
    """One outcome, with what it is an outcome of."""

    name: str
    is_control: bool
    calibrated: bool
    task: str
    outcome: Outcome


@dataclass(frozen=True)
class Row:
    name: str
    is_control: bool
    task: str
    settings: Mapping[str, Any]
    """This row's point in a sweep."""
    error: float
    interval: list[float]
    decisions: int
    calibration_error: float | None
    log_loss: float | None
    outcomes: Sequence[Outcome] = field(repr=False)

    def as_json(self) -> dict[str, Any]:
        each = [float(outcome.wrong.sum() / outcome.asked.sum()) for outcome in self.outcomes]
        return {name: value for name, value in vars(self).items() if name != "outcomes"} | {"errors": each}

    def as_text(self) -> dict[str, str]:
        return {
            "method": f"control: {self.name}" if self.is_control else self.name,
            "task": self.task,
            **{key: str(value) for key, value in self.settings.items()},
            "error (95% interval)": with_interval(self),
            "ECE": "" if self.calibration_error is None else f"{self.calibration_error:.3f}",
            "log loss": "" if self.log_loss is None else f"{self.log_loss:.3f}",
        }


def with_interval(row: Row) -> str:
    return f"{row.error:.2%} ({row.interval[0]:.1%} to {row.interval[1]:.1%})"


def _row(entries: Sequence[Entry], task: str, settings: Mapping[str, Any]) -> Row:
    first, outcomes = entries[0], [entry.outcome for entry in entries]
    pooled = trees.concatenate(outcomes)
    return Row(
        first.name,
        first.is_control,
        task,
        settings,
        *metrics.error_with_interval(outcomes, resample_outcomes=task != MEAN),
        len(pooled.probability),
        metrics.calibration_error(pooled.probability, pooled.happened) if first.calibrated else None,
        float(np.mean(pooled.log_loss)) if first.calibrated else None,
        outcomes,
    )


def rows_of(
    entries: Sequence[Entry], headline: Callable[[Sequence[str]], Sequence[str]], settings: Mapping[str, Any]
) -> list[Row]:
    """For each contender, its headline row and then any others."""
    rows = []
    for name in dict.fromkeys(entry.name for entry in entries):
        own = [entry for entry in entries if entry.name == name]
        tasks = list(dict.fromkeys(entry.task for entry in own))
        if len(main := headline(tasks)) > 1:
            rows.append(_row([entry for entry in own if entry.task in main], MEAN, settings))
        for task in dict.fromkeys([*main, *tasks]):
            rows.append(_row([entry for entry in own if entry.task == task], task, settings))
    return rows


class Exhibit(NamedTuple):
    """One fit and its episodes, for reports to illustrate."""

    scorer: Scorer
    trained_on: Dataset
    protocol: Protocol
    episodes: Sequence[Episode]

    def first_of_each_task(self) -> list[Episode]:
        return list({e.task: e for e in reversed(self.episodes) if not e.control and all(e.examples)}.values())[
            ::-1
        ]


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found. Errors are fractions."""

    config: Config
    rows: Sequence[Row]
    """The config's own model comes first."""
    seconds: float
    exhibits: Callable[[], list[Exhibit]] = field(default=list, repr=False)
    """Those of the first repeat."""
    confusion: Confusion | None = None
    """For a recognizer that has learned classes: which it took for which."""

    def _repr_html_(self) -> str:
        table = notebook.html_table("", self.rows, Row.as_text)
        return table + (notebook.html_table("", self.confusion.as_text(), dict) if self.confusion else "")

    @property
    def error(self) -> float:
        """The model's, on the protocol's main task."""
        return self.rows[0].error

    @property
    def interval(self) -> list[float]:
        """The 95% interval of that error."""
        return self.rows[0].interval

    def find(self, name: str | None = None, task: str | None = None, **settings: Any) -> list[Row]:
        """The rows of a contender and task (by default the model's headline) whose swept settings match.

        A setting is named by the last word of its dotted key.
        """
        name, task = name or self.rows[0].name, task or self.rows[0].task
        return [
            row
            for row in self.rows
            if (row.name, row.task) == (name, task)
            and all(settings.get(key.rpartition(".")[2], value) == value for key, value in row.settings.items())
        ]

    def curve(self, task: str | None = None) -> list[Row]:
        """The model's rows in the order of the swept values."""
        return sorted(self.find(task=task), key=lambda row: list(row.settings.values()))

    def as_json(self) -> dict[str, Any]:
        """As `oneshot evaluate --json` prints it."""
        return {
            "error": self.error,
            "interval": self.interval,
            "calibration_error": self.rows[0].calibration_error,
            **({"average_precision": 1 - self.error} if self.rows[0].task == BOXES else {}),
            **({"presence_error": found[0].error} if (found := self.find(task=PRESENCE)) else {}),
            "rows": [row.as_json() for row in self.rows],
            **(self.confusion.as_json() if self.confusion else {}),
            "seconds": self.seconds,
            "seed": self.config.seed,
            "config": self.config.table(),
            "versions": versions(),
        }
