"""Results as rows of text, for terminals and pages alike."""

from collections.abc import Sequence
from typing import Any

from oneshot_jax.evaluation.results import Row


def _number(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def evaluation_table(rows: Sequence[Row]) -> list[dict[str, str]]:
    return [row.as_text() for row in rows]


def sides_table(comparison: dict[str, Any]) -> list[dict[str, str]]:
    return [
        {
            "posterior": side["name"],
            "log evidence or bound": _number(side["log_evidence"], 2),
            "held-out error": "" if side["error"] is None else f"{side['error']:.1%}",
            "worst R-hat": _number(side["max_r_hat"]),
            "least ESS": _number(side["min_ess"], 0),
            "seconds": _number(side["seconds"], 1),
        }
        for side in (comparison["candidate"], comparison["reference"])
    ]


def blocks_table(agreement: dict[str, Any]) -> list[dict[str, str]]:
    return [
        {
            "block": name.replace("_", " "),
            "parameters": str(block["parameters"]),
            "mean gap (sd)": _number(block["mean_gap"], 2),
            "largest gap (sd)": _number(block["max_mean_gap"], 2),
            "spread ratio": _number(block["spread_ratio"], 2),
            "coverage of 90% intervals": f"{block['coverage']:.0%}",
        }
        for name, block in agreement.get("blocks", {}).items()
    ]
