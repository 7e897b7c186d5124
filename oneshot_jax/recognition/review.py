"""A recognizer's examples, each judged as if it were a new picture."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from oneshot_jax.data.labels import NONE_OF_THESE
from oneshot_jax.fitting.calibration import class_probabilities
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.model.optional import Context
from oneshot_jax.recognition.lessons import Example, Lesson, codes_of, judge, teach_many
from oneshot_jax.runtime import notebook, trees
from oneshot_jax.runtime.progress import track

_FOLDS = 10  # Every class is relearned without one example at a time, or a tenth if it is larger.


class Reviewed(NamedTuple):
    """One example, and what the recognizer would make of it had it not been taught."""

    label: str | None
    """`None` for a picture of no class, which is not judged."""
    name: str
    id: str
    """Names this example to `remove` and `move`, even if its file has gone."""
    box: tuple[int, int, int, int] | None
    probability: float | None
    """Of its own label. `None` for a class's only example, which leaves nothing to judge it by."""
    looks_like: str | None
    """Another label, if that is the likeliest answer. The example may then be mislabelled."""
    thumbnail: bytes
    """A JPEG, or empty."""

    def __repr__(self) -> str:
        return f"Reviewed({', '.join(f'{name}={value!r}' for name, value in self.as_json().items())})"

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "thumbnail"}

    def as_text(self) -> dict[str, str]:
        return {
            "label": self.label or NONE_OF_THESE,
            "file": self.name + (f" [{','.join(map(str, self.box))}]" if self.box else ""),
            "id": self.id,
            "probability": "" if self.probability is None else f"{self.probability:.3f}",
            "looks like": self.looks_like or "",
        }


class Review(list[Reviewed]):
    """A list of `Reviewed`: those that look mislabelled, then the others from the most doubtful."""

    def _repr_html_(self) -> str:
        return notebook.html_table(
            f"{len(self):,} example(s)", self, lambda one: {"": one.thumbnail, **one.as_text()}
        )


def _held_out_factors(scorer: Scorer, lessons: Sequence[Lesson], context: Context) -> np.ndarray:
    """Examples x classes. A class's only example is not judged, and its row is zero."""
    folds = [
        np.arange(count) % _FOLDS if (count := len(lesson.examples)) > 1 else np.array([-1]) for lesson in lessons
    ]
    fold_of, codes = np.concatenate(folds), codes_of(scorer, [e for lesson in lessons for e in lesson.examples])
    factors = np.zeros((len(fold_of), len(lessons)))
    for fold in track(range(turns := int(fold_of.max()) + 1), "Reviewing", turns):
        changed = [column for column, own in enumerate(folds) if fold in own]
        left = [list(itertools.compress(lessons[column].examples, folds[column] != fold)) for column in changed]
        others = dict(enumerate(lessons)) | dict(zip(changed, teach_many(scorer, left), strict=True))
        rows = np.flatnonzero(fold_of == fold)
        factors[rows] = judge(scorer, list(others.values()), context)(trees.take(codes, rows))[-1]
    return factors


def review(
    scorer: Scorer, lessons: Mapping[str, Lesson], none: Sequence[Example], context: Context, prior_odds: float
) -> Review:
    unjudged = [Reviewed(None, one.name, one.id, one.box, None, None, one.thumbnail) for one in none]
    if not lessons:
        return Review(unjudged)
    labels, examples = list(lessons), [example for lesson in lessons.values() for example in lesson.examples]
    own = np.repeat(np.arange(len(labels)), [len(lesson.examples) for lesson in lessons.values()])
    factors = _held_out_factors(scorer, list(lessons.values()), context)
    found = []
    for example, column, posterior in zip(
        examples, own.tolist(), class_probabilities(factors, prior_odds), strict=True
    ):
        is_judged, best = len(lessons[labels[column]].examples) > 1, int(posterior.argmax())
        probability = float(posterior[column]) if is_judged else None
        rival = labels[best] if is_judged and best not in (column, len(labels)) else None
        found.append(
            Reviewed(labels[column], example.name, example.id, example.box, probability, rival, example.thumbnail)
        )
    found.sort(key=lambda one: (not one.looks_like, 2 if one.probability is None else one.probability))
    return Review(found + unjudged)
