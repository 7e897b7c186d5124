"""What each factor of a product contributes."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from oneshot_jax.evaluation.results import Exhibit
from oneshot_jax.model import Plots, optional
from oneshot_jax.preprocessing.validation import equal_error_rate
from oneshot_jax.report.plots import plain

_EPISODES = 8


def factor_shares(axes: Axes, exhibit: Exhibit) -> None:
    """How far each factor lifts a class's own pictures above others, and its error if it were alone."""
    scorer, gaps, errors = exhibit.scorer, [], []
    for episode in (
        exhibit.first_of_each_task() * (len(exhibit.first_of_each_task()) > 1) or exhibit.episodes[:_EPISODES]
    ):
        if not episode.examples[0] or scorer.unusable(examples := scorer.codes(episode.examples[0])):
            continue
        views = scorer.model.shares(scorer.knowledge, scorer.learn(examples), scorer.codes(episode.queries))  # type: ignore[attr-defined]
        shares = np.take_along_axis(views, views.sum(1, keepdims=True).argmax(0, keepdims=True), 0)[0]
        same, other = (
            shares[:, side & np.isfinite(shares).all(0)] for side in (episode.truth == 0, episode.truth != 0)
        )
        if same.size and other.size:
            gaps.append(same.mean(1) - other.mean(1))
            errors.append(list(map(equal_error_rate, same, other, strict=True)))
    if gaps:
        gap, names = np.mean(gaps, 0), [plain(factor.name) for factor in scorer.model.factors]  # type: ignore[attr-defined]
        labels = (
            f" {share:.0%} (alone, {error:.0%} error)"
            for share, error in zip(gap / gap.sum(), np.mean(errors, 0), strict=True)
        )
        axes.bar_label(axes.barh(range(len(gap)), gap, tick_label=names), list(labels))
    axes.set_xlabel("mean raw log Bayes factor of the class's pictures, less that of others")


def for_evaluation(exhibit: Exhibit) -> Plots:
    found: Plots = {"Each factor's share of the evidence": partial(factor_shares, exhibit=exhibit)}
    product = exhibit.scorer.model
    for number in range(len(product.factors)):  # type: ignore[attr-defined]
        if isinstance((scorer := exhibit.scorer.factor(number)).model, optional.Illustrated):
            found |= scorer.model.evaluation_plots(exhibit._replace(scorer=scorer))
    return found
