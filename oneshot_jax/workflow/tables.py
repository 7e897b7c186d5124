"""Comparisons and checks as rows of text, for terminals and pages alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from oneshot_jax.evaluation.tables import number

Rows = list[dict[str, str]]
VERDICTS = {True: "yes", False: "no", None: "not judged"}


def _evidence(side: Mapping[str, Any]) -> str:
    if side["log_evidence"] is None:
        return ""
    bound = "at least " * side["log_evidence_is_bound"]
    return f"{bound}{side['log_evidence']:.2f} ± {side['log_evidence_error']:.2f}"


def sides_table(sides: Sequence[Mapping[str, Any]]) -> Rows:
    return [
        {
            "posterior": side["name"],
            "converged": VERDICTS[side["converged"]],
            "log evidence": _evidence(side),
            "held-out error": f"{side['error']:.1%}",
            "worst R-hat": number(side["max_r_hat"]),
            "least ESS": number(side["min_ess"], 0),
            "least tail ESS": number(side["min_tail_ess"], 0),
            "seconds": number(side["seconds"], 1),
        }
        for side in sides
    ]


def blocks_table(agreement: Mapping[str, Any]) -> Rows:
    return [
        {
            "site": name,
            "entries": str(block["parameters"]),
            "mean gap (sd)": number(block["mean_gap"], 2),
            "largest gap (sd)": number(block["max_mean_gap"], 2),
            "spread ratio": number(block["spread_ratio"], 2),
            "coverage of 90% intervals": f"{block['coverage']:.0%}",
        }
        for name, block in agreement.get("blocks", {}).items()
    ]


def difference(figure: Mapping[str, Any], form: str = "+.2f") -> str:
    if figure["difference"] is None:
        return ""
    return f"{figure['difference']:{form}} ({figure['interval'][0]:{form}} to {figure['interval'][1]:{form}})"


def evidence_table(contenders: Sequence[Mapping[str, Any]]) -> Rows:
    return [
        {
            "prior or model": own["name"],
            "by": own["log_evidence"]["method"],
            "log evidence": number(own["log_evidence"]["value"], 2),
            "less the first's (95% interval)": difference(own["log_evidence"]),
        }
        for own in contenders
    ]


def held_out_table(contenders: Sequence[Mapping[str, Any]]) -> Rows:
    return [
        {
            "prior or model": own["name"],
            "by": own["error"]["method"],
            "held-out log density": number(own["log_predictive_density"]["value"], 2),
            "less the first's": difference(own["log_predictive_density"]),
            "error": f"{own['error']['value']:.1%}",
            "less the first's ": difference(own["error"], "+.1%"),
        }
        for own in contenders
    ]
