"""Which classes a recognizer takes for which."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from oneshot_jax.data.labels import NONE_OF_THESE

_MISTAKES_SHOWN = 3


class Confusion(NamedTuple):
    """A confusion matrix."""

    labels: Sequence[str | None]
    """The learned labels, then `None` for none of these."""
    counts: Int[np.ndarray, "truth answer"]
    """A row for each true label, and a column for each answer."""

    @classmethod
    def of(cls, labels: Sequence[str], truth: np.ndarray, answers: np.ndarray) -> Confusion:
        counts = np.zeros((len(labels) + 1,) * 2, int)
        np.add.at(counts, (truth, answers), 1)
        return cls([*labels, None], counts)

    def classes(self) -> list[dict[str, Any]]:
        """For each true label, worst first: its `pictures`, how many were `wrong`, its `error`, and `taken_for`."""
        found: list[dict[str, Any]] = []
        for own, row in enumerate(self.counts):
            mistakes = [column for column in np.argsort(-row, kind="stable") if row[column] and column != own]
            if pictures := int(row.sum()):
                wrong = pictures - int(row[own])
                taken_for = [{"label": self.labels[column], "pictures": int(row[column])} for column in mistakes]
                counted = {"pictures": pictures, "wrong": wrong, "error": wrong / pictures}
                found.append({"label": self.labels[own], **counted, "taken_for": taken_for})
        return sorted(found, key=lambda one: -one["error"])

    def as_json(self) -> dict[str, Any]:
        return {"confusion": {"labels": self.labels, "counts": self.counts.tolist()}, "classes": self.classes()}

    def as_text(self) -> list[dict[str, str]]:
        return [
            {
                "class": one["label"] or NONE_OF_THESE,
                "wrong": f"{one['wrong']} of {one['pictures']}",
                "error": f"{one['error']:.0%}",
                "taken for": ", ".join(
                    f"{other['label'] or NONE_OF_THESE}: {other['pictures']}"
                    for other in one["taken_for"][:_MISTAKES_SHOWN]
                )
                + ", ..." * (len(one["taken_for"]) > _MISTAKES_SHOWN),
            }
            for one in self.classes()
        ]
