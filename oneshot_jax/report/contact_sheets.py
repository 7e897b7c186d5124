"""The tables of `predict` and `examples`: pictures beside their answers, with the doubtful cases first."""

import io
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import TABLEAU_COLORS
from PIL import Image, ImageDraw

from oneshot_jax.data.labels import NONE_OF_THESE
from oneshot_jax.recognition.embedding import signals_of
from oneshot_jax.recognition.lessons import teach_many, thumbnail
from oneshot_jax.recognition.predictions import Prediction, Skipped
from oneshot_jax.recognition.recognizer import Recognizer
from oneshot_jax.recognition.review import Review
from oneshot_jax.report.page import Section
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import printable
from oneshot_jax.runtime.notebook import Cells

_MOST_ROWS = 2000  # Browsers crawl past this many pictures.


def _with_circles(jpeg: bytes, circles: np.ndarray) -> bytes:
    image, png = Image.open(io.BytesIO(jpeg)).convert("RGB"), io.BytesIO()
    colours = list(TABLEAU_COLORS.values())
    for part, (x, y, radius) in enumerate(circles * (image.width * image.height) ** 0.5):
        if np.isfinite(radius):
            ImageDraw.Draw(image).circle((x, y), radius, outline=str(colours[part % len(colours)]), width=2)
    image.save(png, "PNG")
    return png.getvalue()


def _rows(recognizer: Recognizer, label: str, predictions: Sequence[Prediction]) -> list[Cells]:
    """For the queries whose likeliest learned class is this one."""
    scorer, lesson = recognizer.scorer, recognizer.lessons[label]
    codes = scorer.encode(signals_of(scorer, [prediction.picture for prediction in predictions]))
    alone = scorer.raw_many([one.posterior for one in teach_many(scorer, [[e] for e in lesson.examples])], codes)
    circles = scorer.locate(lesson.posterior, codes)
    rows: list[Cells] = []
    for number, (prediction, nearest) in enumerate(zip(predictions, alone.argmax(1), strict=True)):
        is_picture = not (scorer.features.array_rank or prediction.picture.is_vector)
        query = thumbnail(prediction.picture, (224, 160)) if is_picture else b""
        first, second = (
            f"{printable(one.label or NONE_OF_THESE)}, {one.probability:.1%}" for one in prediction.top(2)
        )
        rows.append(
            {
                "query": _with_circles(query, trees.take(circles, number))
                if query and circles is not None
                else query,
                "file": printable(prediction.path),
                "answer": first,
                "runner-up": second,
                "nearest example": lesson.examples[nearest].thumbnail,
                "its label and file": printable(f"{label}: {lesson.examples[nearest].name}"),
            }
        )
    return rows


def _without_empty_columns(rows: Sequence[Cells]) -> list[Cells]:
    used = {heading for row in rows for heading, cell in row.items() if cell}
    return [{heading: cell or "" for heading, cell in row.items() if heading in used} for row in rows]


def _thumbnail_advice(recognizer: Recognizer) -> list[str]:
    kept = any(example.thumbnail for lesson in recognizer.lessons.values() for example in lesson.examples)
    advice = "The model keeps no copies of its examples. To see them here, learn them with --thumbnails."
    return [] if kept or recognizer.config.features.array_rank else [advice]


def of_predictions(recognizer: Recognizer, predictions: Sequence[Any]) -> list[Section]:
    answered = sorted((one for one in predictions if isinstance(one, Prediction)), key=lambda one: one.probability)
    by_class = defaultdict(list)
    for prediction in (shown := answered[:_MOST_ROWS]):
        by_class[prediction.label or prediction.top(2)[1].label or ""].append(prediction)
    rows: dict[Prediction, Cells] = {}
    for label, own in by_class.items():
        rows |= dict(zip(own, _rows(recognizer, label, own), strict=True))
    text = ["The least sure answers come first.", *_thumbnail_advice(recognizer)]
    if len(shown) < len(answered):
        text.append(f"The {len(answered) - len(shown):,} surest are left out. --csv lists them all.")
    sections = [Section(f"{len(answered):,} pictures", text, _without_empty_columns([rows[one] for one in shown]))]
    if skipped := [printable(one.error) for one in predictions if isinstance(one, Skipped)]:
        sections.insert(0, Section(f"{len(skipped):,} skipped", skipped))
    return sections


def of_examples(recognizer: Recognizer, review: Review) -> Section:
    rows: list[Cells] = [
        {"example": one.thumbnail, **{heading: printable(cell) for heading, cell in one.as_text().items()}}
        for one in review[:_MOST_ROWS]
    ]
    text = [
        "Each probability is that of the example's own label, by the other examples.",
        *_thumbnail_advice(recognizer),
    ]
    return Section(f"{len(rows):,} of {len(review):,} examples", text, _without_empty_columns(rows))
