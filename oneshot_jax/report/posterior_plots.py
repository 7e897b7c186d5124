"""Plots of `compare` and `check`. Each draws on the matplotlib axes that it is given."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import stats

from oneshot_jax.programs.simulation import prior_draws
from oneshot_jax.report.plots import plain
from oneshot_jax.workflow.sides import Comparison
from oneshot_jax.workflow.summary import Summary
from oneshot_jax.workflow.surprise import SURPRISING

_PRIOR_DRAWS = 1000


def _entry(block: np.ndarray, place: int) -> np.ndarray:
    return block.reshape(*block.shape[:2], -1)[..., place].astype(float)


def worst_marginals(axes: Axes, comparison: Comparison, count: int = 6) -> None:
    """One above another, with the prior behind them."""
    sides, reference = (comparison.candidate, comparison.reference), comparison.reference.summary
    prior = reference.declared.label_free(
        prior_draws(reference.declared.program, reference.examples, _PRIOR_DRAWS, 0)
    )
    worst, edges, names = (
        list(dict.fromkeys(gap[:2] for gap in comparison.gaps))[:count][::-1],
        np.linspace(-6, 6, 49),
        [],
    )
    for level, (site, place) in enumerate(worst):
        draws = {side.name: _entry(side.summary.comparable[site], place).ravel() for side in sides}
        if site in prior:
            draws["the prior"] = _entry(prior[site][None], place).ravel()
        centre, spread = draws[sides[1].name].mean(), draws[sides[1].name].std() or 1
        heights = {name: np.histogram((own - centre) / spread, edges)[0] / len(own) for name, own in draws.items()}
        for colour, (name, height) in reversed(list(zip(("C0", "C1", "0.7"), heights.items(), strict=False))):
            outline = level + 0.9 * height / np.max(list(heights.values()))
            axes.stairs(outline, edges, baseline=level, fill=True, alpha=0.5, color=colour, label=plain(name))
        names.append(plain(reference.declared.entry_name(site, reference.comparable[site].shape[2:], place)))
    axes.set_yticks(range(len(worst)), names, fontsize=7)
    axes.set_xlabel("reference standard deviations from the reference mean")
    handles = dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
    axes.legend(handles.values(), handles, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)


def log_bayes_factors(axes: Axes, comparison: Comparison) -> None:
    first, second = comparison.candidate, comparison.reference
    shown = np.isfinite(first.scores + second.scores)
    axes.errorbar(
        second.scores[shown],
        first.scores[shown],
        first.score_errors[shown],
        second.score_errors[shown],
        ".",
        lw=0.6,
    )
    axes.axline((0, 0), slope=1, color="0.8", zorder=0)
    axes.set(xlabel=plain(second.name), ylabel=plain(first.name))


def _least_mixed(summary: Summary) -> tuple[str, np.ndarray]:
    """The entry on which the chains' means differ most."""
    found = []
    for site, block in summary.comparable.items():
        flat = block.reshape(*block.shape[:2], -1).astype(float)
        spread = flat.mean(1).std(0) / (flat.std((0, 1)) + 1e-12)
        found.append((spread.max(), site, int(spread.argmax())))
    _, site, place = max(found)
    block = summary.comparable[site]
    return plain(summary.declared.entry_name(site, block.shape[2:], place)), _entry(block, place)


def traces(axes: Axes, summary: Summary) -> None:
    name, draws = _least_mixed(summary)
    axes.plot(draws.T, lw=0.4, alpha=0.7)
    axes.set(xlabel="draw, a colour for each chain", ylabel=name)


def _uniformity(axes: Axes, ranks: Mapping[str, np.ndarray], count: int) -> None:
    """Each one's CDF less the uniform's, in the pointwise 99% band of `count` independent values."""
    grid = np.linspace(0, 1, 101)
    band = 2.58 * np.sqrt(grid * (1 - grid) / count)
    axes.fill_between(grid, -band, band, color="0.9")
    for name, own in ranks.items():
        axes.plot(grid, np.searchsorted(np.sort(own.ravel()), grid, "right") / own.size - grid, label=plain(name))
    axes.set_ylabel("share at or below it, less the uniform's")
    axes.legend(fontsize=7)


def chain_ranks(axes: Axes, summary: Summary) -> None:
    name, draws = _least_mixed(summary)
    ranks = stats.rankdata(draws).reshape(draws.shape) / draws.size
    effective = min(getattr(summary.fit.convergence, "min_ess", np.inf), draws.size) / len(draws)
    _uniformity(axes, {f"chain {number}": own for number, own in enumerate(ranks)}, max(int(effective), 1))
    axes.set_xlabel(f"rank among all chains' draws of {name}")


def simulation_ranks(axes: Axes, ranks: Mapping[str, np.ndarray]) -> None:
    _uniformity(axes, ranks, len(next(iter(ranks.values()))))
    axes.set_xlabel("rank of the true value among the posterior's draws")


def surprises(axes: Axes, rows: Sequence[Mapping[str, Any]]) -> None:
    names = [f"{row['stage']}: {row['statistic']}" for row in rows]
    axes.axvspan(-SURPRISING, SURPRISING, color="0.9")
    axes.barh(names, [row["z"] for row in rows], color=["C0" if row["passed"] else "C3" for row in rows])
    axes.set_xlabel("normal score of the held-out pictures among the model's draws")


def bound_curve(axes: Axes, summary: Summary, log_evidence: float | None) -> None:
    assert summary.fit.bound_curve is not None
    steps = len(summary.fit.bound_curve)
    axes.plot(np.arange(steps) + 1, summary.fit.bound_curve, ".-", label=f"the best run of {summary.method}")
    if summary.fit.modes and summary.fit.log_evidence:
        axes.axhline(summary.fit.log_evidence.value, color="C2", label="the mixture of its runs")
    if log_evidence is not None:
        axes.axhline(log_evidence, color="C1", label="log evidence")
    axes.set(xlabel=f"step (it stopped after {steps})", ylabel="nats", xlim=(0, max(steps, 4) + 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
