"""What `predict` gives: an answer for each picture, and its forms as JSON, a spreadsheet and a table."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from oneshot_jax.data import spreadsheets
from oneshot_jax.data.labels import NONE_OF_THESE
from oneshot_jax.data.pictures import Picture
from oneshot_jax.recognition.lessons import thumbnail
from oneshot_jax.runtime import notebook
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.files import PathLike

CSV_COLUMNS = ("path", "label", "probability")


def finite_or_none(value: float) -> float | None:
    return value if value > -np.inf else None


def _numbered(heading: str, rank: int) -> str:
    return heading if rank == 1 else f"{heading}_{rank}"


class Answer(NamedTuple):
    label: str | None
    probability: float


@dataclass(frozen=True, eq=False)
class Prediction:
    """The answer for one picture."""

    path: str
    """The file, or for other pictures their kind and position, such as `array 3`."""
    label: str | None
    """`None` for none of the learned classes."""
    probability: float
    """Of that answer."""
    picture: Picture = field(repr=False)
    # Rows of arrays that all the predictions of a batch share: a dict each would not fit in memory.
    _labels: Sequence[str] = field(repr=False)
    _raw: np.ndarray = field(repr=False)
    _errors: np.ndarray = field(repr=False)
    _log_bayes_factors: np.ndarray = field(repr=False)
    _probabilities: np.ndarray = field(repr=False)

    def _by_label(self, factors: np.ndarray) -> dict[str, float | None]:
        return dict(zip(self._labels, map(finite_or_none, factors.tolist()), strict=True))

    @property
    def log_bayes_factors(self) -> dict[str, float | None]:
        """For each label, after calibration. `None` where the picture cannot hold the thing."""
        return self._by_label(self._log_bayes_factors)

    @property
    def raw_log_bayes_factors(self) -> dict[str, float | None]:
        """The model's own, before calibration."""
        return self._by_label(self._raw)

    @property
    def monte_carlo_errors(self) -> dict[str, float | None]:
        """The standard errors of the raw ones, where a program was integrated numerically. Otherwise zeros."""
        return self._by_label(self._errors)

    @property
    def probabilities(self) -> dict[str | None, float]:
        """The posterior over the labels and `None`."""
        return dict(zip([*self._labels, None], self._probabilities.tolist(), strict=True))

    def top(self, count: int) -> list[Answer]:
        """The likeliest answers as `(label, probability)`, best first. `None` is an answer like the others."""
        if count < 1:
            raise OneshotError(f"The number of answers must be at least 1, not {count}.")
        # Where probabilities have underflowed, Bayes factors still tell the order.
        ties = np.where(self._probabilities > 0, 0, -np.append(self._log_bayes_factors, -np.inf))
        order = np.lexsort([ties, -self._probabilities])[:count]
        labels = [*self._labels, None]
        return [Answer(labels[column], float(self._probabilities[column])) for column in order]

    def as_json(self, top: int | None = None) -> dict[str, Any]:
        """As `oneshot predict --json` prints it."""
        return {
            "path": self.path,
            **({"box": self.picture.box} if self.picture.box else {}),
            "label": self.label,
            "probability": self.probability,
            "probability_of_none": float(self._probabilities[-1]),
            "log_bayes_factors": self.log_bayes_factors,
            "raw_log_bayes_factors": self.raw_log_bayes_factors,
            **({"monte_carlo_errors": self.monte_carlo_errors} if self._errors.any() else {}),
            **({"top": [answer._asdict() for answer in self.top(top)]} if top else {}),
        }

    def as_row(self, top: int = 1) -> dict[str, Any]:
        """As a row of the CSV file, or of a data frame."""
        row: dict[str, Any] = {"path": self.path}
        for rank, (label, probability) in enumerate(self.top(top), 1):
            row |= {_numbered("label", rank): label, _numbered("probability", rank): probability}
        return row | (self.picture.box._asdict() if self.picture.box else {})

    def _repr_html_(self) -> str:
        return notebook.html_table("", [self], _with_picture)


class Skipped(NamedTuple):
    """In place of a prediction, for a file that cannot be read."""

    path: str
    error: str
    """Why."""

    def as_json(self, top: int | None = None) -> dict[str, Any]:
        return self._asdict()

    def as_row(self, top: int = 1) -> dict[str, Any]:
        return self._asdict()


def as_text(result: Prediction | Skipped, top: int = 1) -> dict[str, str]:
    """For people to read."""
    if isinstance(result, Skipped):
        return {"picture": result.path, "answer": "(skipped)"}
    cells = {"picture": result.path}
    for rank, (label, probability) in enumerate(result.top(top), 1):
        cells[_numbered("answer", rank)] = label or NONE_OF_THESE
        cells[_numbered("probability", rank)] = f"{probability:.3f}"
    return cells


def text_columns(paths: Sequence[str], answers: Sequence[str], top: int) -> dict[str, Sequence[str]]:
    """The headings of `as_text`, each with what may stand below it, so that rows can be printed as they come."""
    columns = {"picture": paths}
    for rank in range(1, min(top, len(answers)) + 1):
        columns |= {_numbered("answer", rank): answers, _numbered("probability", rank): []}
    return columns


def _with_picture(result: Prediction | Skipped) -> notebook.Cells:
    small = b""
    with contextlib.suppress(OneshotError):  # A vector, or a file that has gone since.
        small = thumbnail(result.picture, (64, 64)) if isinstance(result, Prediction) else b""
    return {"": small, **as_text(result, 2)}


def write_csv(rows: Iterable[dict[str, Any]], path: PathLike) -> None:
    spreadsheets.write_rows(path, list(rows), CSV_COLUMNS)


class Predictions(list[Any]):
    """A list of `Prediction`, one for each picture and in their order, with `Skipped` for any that were skipped."""

    def to_csv(self, path: PathLike, top: int = 1) -> None:
        """Write a spreadsheet, with the `top` answers for each picture. An empty label is none of these."""
        write_csv((result.as_row(top) for result in self), path)

    def _repr_html_(self) -> str:
        return notebook.html_table(f"{len(self):,} prediction(s)", self, _with_picture)
