"""The sections of `compare`'s and `check`'s pages."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from oneshot_jax.model import Plots, optional
from oneshot_jax.report import posterior_plots as plots
from oneshot_jax.report.page import Section
from oneshot_jax.runtime.errors import printable
from oneshot_jax.workflow.checking import Check
from oneshot_jax.workflow.sides import Comparison
from oneshot_jax.workflow.tables import VERDICTS


def _runs(comparison: Comparison) -> Plots:
    found: Plots = {}
    for side in (comparison.candidate, comparison.reference):
        if side.summary.fit.convergence:
            found[f"Ranks of the chains of {side.name}, where they differ most"] = partial(
                plots.chain_ranks, summary=side.summary
            )
            found[f"Traces of {side.name}"] = partial(plots.traces, summary=side.summary)
    if comparison.candidate.summary.fit.bound_curve is not None:
        evidence = comparison.reference.summary.fit.log_evidence if comparison.agreement else None
        found["The bound"] = partial(
            plots.bound_curve, summary=comparison.candidate.summary, log_evidence=evidence and evidence.value
        )
    return found


def of_comparison(comparison: Comparison) -> list[Section]:
    first, second = comparison.tables()
    sections = [Section("Verdict", list(map(printable, comparison.verdict)), first)]
    if comparison.contenders:
        sections.append(Section("On held-out pictures", ["Differences are paired, with 95% intervals."], second))
    elif comparison.agreement:
        figures: Plots = {
            "Raw log Bayes factors of held-out pictures": partial(plots.log_bayes_factors, comparison=comparison)
        }
        if comparison.gaps:
            figures = {
                "The marginals that differ most, the worst on top": partial(
                    plots.worst_marginals, comparison=comparison
                ),
                **figures,
            }
        text = "Gaps are in the reference's standard deviations. Coverage is its mass inside the other's intervals."
        sections += [Section("The two posteriors", plots=figures), Section("Site by site", [text], second)]
    models = [side.scorer.model for side in (comparison.candidate, comparison.reference)]
    if (
        comparison.agreement
        and type(models[0]) is type(models[1])
        and isinstance(models[0], optional.IllustratesPosteriors)
    ):
        sections.append(Section("What was learned", plots=models[0].comparison_plots(comparison)))
    return [*sections, Section("The runs", plots=_runs(comparison))]


def _as_text(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    def cell(value: Any) -> str:
        if isinstance(value, bool):
            return VERDICTS[value]
        return "" if value is None else f"{value:.3g}" if isinstance(value, float) else printable(str(value))

    return [{heading.replace("_", " "): cell(value) for heading, value in row.items()} for row in rows]


def of_check(check: Check) -> list[Section]:
    sections = [Section("Results", [printable(f"Classes held out: {', '.join(check.classes)}.")], check.table())]
    if rows := check.predictive.get("statistics"):
        sections.append(
            Section(
                "Predictive checks",
                plots={
                    "Red fails. A prior may be wider than the data, so fails only on the right": partial(
                        plots.surprises, rows=rows
                    )
                },
            )
        )
    if check.ranks:
        text = "Sensitivities above 0.05 matter. z is how unusually far the examples move a site."
        figures: Plots = {
            "Right inference stays near the grey band": partial(plots.simulation_ranks, ranks=check.ranks)
        }
        sections.append(
            Section("Simulation-based calibration", table=_as_text(check.simulation["sites"]), plots=figures)
        )
        sections.append(Section("Sensitivity to the prior", [text], _as_text(check.sensitivity["sites"])))
    return sections
