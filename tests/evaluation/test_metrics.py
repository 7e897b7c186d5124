import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.metrics import roc_curve

from oneshot_jax.config.protocol import Outcome
from oneshot_jax.evaluation import metrics
from oneshot_jax.preprocessing.validation import equal_error_rate


@given(st.integers(0, 2**31))
def test_equal_error_rate_and_best_threshold_match_scikit_learns_roc(seed):
    positive = np.arange(60) < 25
    scores = np.round(np.random.default_rng(seed).normal(positive), 1)
    false_alarms, hits, _ = roc_curve(positive, scores, drop_intermediate=False)
    crossing = optimize.brentq(
        lambda x: 1 - x - np.interp(x, false_alarms + 1e-12 * np.arange(len(hits)), hits), 0, 1
    )
    assert equal_error_rate(scores[positive], scores[~positive]) == pytest.approx(crossing, abs=1e-6)
    wrong = (scores > metrics.best_threshold(scores, np.where(positive, 1, -1))) != positive
    assert wrong.sum() == pytest.approx((35 * false_alarms + 25 * (1 - hits)).min())


def test_scores_that_say_nothing_are_at_chance():
    assert equal_error_rate(np.full(5, -np.inf), np.full(5, -np.inf)) == 0.5


def test_calibration_error_is_the_gap_between_claim_and_truth():
    rng = np.random.default_rng(0)
    claimed = rng.uniform(0.3, 1, 100_000)
    assert metrics.calibration_error(claimed, rng.random(100_000) < claimed) < 0.01
    assert metrics.calibration_error(claimed, rng.random(100_000) < claimed - 0.2) == pytest.approx(0.2, abs=0.01)


def test_intervals_widen_when_errors_cluster_and_never_vanish():
    def interval(wrong):
        return metrics.error_with_interval([Outcome(np.array(wrong), np.full(10, 50), None, None, None)], True)[1]

    assert interval([0] * 10) == pytest.approx(stats.binomtest(0, 500).proportion_ci(method="wilson"), abs=1e-6)
    assert np.ptp(interval([50] + [0] * 9)) > 3 * np.ptp(interval([5] * 10))


@pytest.mark.parametrize("side", [False, True])
def test_a_one_sided_sample_gives_finite_rates_and_no_warning(side):
    assert np.isfinite(metrics.roc(np.arange(4.0), np.full(4, side))).all()


def test_a_paired_interval_is_that_of_the_differences():
    rng, asked = np.random.default_rng(0), np.full(200, 100)
    second = rng.integers(10, 60, 200)
    first = second + (gap := rng.integers(-3, 6, 200))
    difference, interval = metrics.paired_difference(
        *([Outcome(w, asked, None, None, None)] for w in (first, second))
    )
    assert difference == pytest.approx(gap.mean() / 100)
    assert interval == pytest.approx(stats.norm.interval(0.95, difference, stats.sem(gap) / 100), abs=5e-4)
