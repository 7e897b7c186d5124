"""What `find` gives: each instance of a taught thing, with its box."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Float

from oneshot_jax.data import spreadsheets
from oneshot_jax.data.boxes import Box
from oneshot_jax.data.pictures import Picture
from oneshot_jax.fitting import searching
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.model import optional
from oneshot_jax.recognition import queries
from oneshot_jax.recognition.embedding import signals_of
from oneshot_jax.recognition.lessons import Lesson
from oneshot_jax.recognition.predictions import Skipped
from oneshot_jax.runtime import notebook
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.files import PathLike

CSV_COLUMNS = ("path", "label", *Box._fields, "probability")
_BATCH = 32


@dataclass(frozen=True, eq=False)
class Detection:
    """One instance of a taught thing."""

    path: str
    """The file, or for other pictures their kind and position, such as `array 3`."""
    label: str
    box: Box
    """Left, top, right and bottom, in pixels of the upright picture."""
    probability: float
    """That the thing is there, and overlaps the box by at least a half."""
    parts: Float[np.ndarray, "parts 3"] = field(repr=False)
    """For each part of the thing: x and y in pixels, and the probability that it is seen there."""
    picture: Picture = field(repr=False)

    def as_json(self) -> dict[str, Any]:
        """As `oneshot find --json` prints it."""
        return {"path": self.path, "label": self.label, "box": list(self.box), "probability": self.probability}

    def as_row(self) -> dict[str, Any]:
        """As a row of the CSV file, or of a data frame."""
        return {"path": self.path, "label": self.label, **self.box._asdict(), "probability": self.probability}

    def as_text(self) -> dict[str, str]:
        chance = f"{self.probability:.3f}"
        return {"picture": self.path, "label": self.label, "box": str(self.box), "probability": chance}


class Detections(list[Detection]):
    """A list of `Detection`: picture by picture, and the likeliest first."""

    def to_csv(self, path: PathLike) -> None:
        """Write a spreadsheet, from which `learn` and `evaluate` can read the boxes."""
        spreadsheets.write_rows(path, [found.as_row() for found in self], CSV_COLUMNS)

    def _repr_html_(self) -> str:
        return notebook.html_table(f"{len(self):,} detection(s)", self, Detection.as_text)


def each_once(pictures: Iterable[Picture]) -> Iterable[Picture]:
    """Whole. A table of boxes names a picture once for each box in it."""
    seen: set[str] = set()

    def unseen() -> Iterator[Picture]:
        for picture in pictures:
            if not picture.box or picture.name not in seen:
                seen.add(picture.name)
                yield picture.whole()

    return list(unseen()) if isinstance(pictures, Sequence) else unseen()


def _detections(
    picture: Picture, found: optional.Instances, labels: Sequence[str], least: float
) -> list[Detection]:
    size = np.array(picture.size)
    starts = np.minimum(np.rint(found.box[:, :2] * size), size - 1)
    boxes = np.hstack([starts, np.maximum(np.rint(found.box[:, 2:] * size), starts + 1)]).astype(int).tolist()
    parts, chances = found.parts * [*size, 1], found.probability.tolist()
    return [
        Detection(picture.name, labels[found.thing[row]], Box(*boxes[row]), chances[row], parts[row], picture)
        for row in np.argsort(-found.probability, kind="stable")
        if chances[row] >= least
    ]


def detect(
    scorer: Scorer,
    lessons: Mapping[str, Lesson],
    pictures: Iterable[Picture],
    least: float,
    meaning: optional.Meaning,
    skip_broken: bool,
) -> Detections:
    searching.finder(scorer)
    if not lessons:
        raise OneshotError("This model has learned no things to find yet. Teach it some with `learn`.")
    if not 0 <= least <= 1:
        raise OneshotError(f"The least probability must be from 0 to 1, not {least}.")
    search = searching.searcher(scorer, [lesson.posterior for lesson in lessons.values()], least, meaning)

    def work(batch: list[Picture]) -> list[list[Detection]]:
        each = search(signals_of(scorer, batch))
        return [_detections(*pair, list(lessons), least) for pair in zip(batch, each, strict=True)]

    results = queries.each_result(scorer.features, work, pictures, skip_broken, _BATCH)
    return Detections(one for own in results if not isinstance(own, Skipped) for one in own)
