"""Results as rows of text, for terminals and pages alike."""

from collections.abc import Sequence

from oneshot_jax.evaluation.results import Row


def number(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def evaluation_table(rows: Sequence[Row]) -> list[dict[str, str]]:
    return [row.as_text() for row in rows]
