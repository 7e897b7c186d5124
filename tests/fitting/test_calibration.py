import numpy as np
import pytest
from numpy.testing import assert_allclose

from oneshot_jax.config.schema import CalibrationSettings
from oneshot_jax.data.dataset import group_numbers
from oneshot_jax.fitting.calibration import Level, Trials, class_probabilities, fit_calibration
from oneshot_jax.fitting.fitter import held_out_classes

SAME = np.arange(40_000) < 10_000


def trials(scores):
    return Trials(scores, SAME, np.zeros(len(SAME)))


def test_it_recovers_a_known_likelihood_ratio_from_overconfident_scores():
    points = np.random.default_rng(0).normal(np.where(SAME, 1, -1))
    calibration = fit_calibration(
        {
            Level(0, 1): trials(300 * points - 50),
            Level(0, 4): trials(600 * points - 100),
            Level(1, 1): trials(points),
        }
    )
    grid = np.linspace(-2, 2, 9)
    assert_allclose(calibration.apply(300 * grid - 50, Level(0, 1)), 2 * grid, atol=0.15)
    assert_allclose(calibration.apply(300 * grid - 50, Level(0, 2)), (2 * grid + grid + 1 / 6) / 2, atol=0.15)
    assert_allclose(calibration.apply(grid, Level(1, 3)), 2 * grid, atol=0.15)
    assert calibration.apply(np.array([-np.inf]), Level(0, 9)) == -np.inf


def test_a_tight_class_needs_a_higher_score_but_never_more_than_the_tightest_seen():
    rng = np.random.default_rng(0)
    likeness = np.tile(rng.uniform(1, 3, 1000), 40)
    scores = rng.normal(np.where(SAME, 1, -1)) + 5 * likeness
    calibration = fit_calibration({Level(0, 5): Trials(scores, SAME, likeness)})
    grid = np.linspace(-1, 1, 5)
    for own, counted in ((1.5, 1.5), (2.5, 2.5), (50, likeness.max())):
        assert_allclose(calibration.apply(grid + 5 * counted, Level(0, 5), own), 2 * grid, atol=0.15)


@pytest.mark.parametrize("scores", [SAME * 1.0, np.zeros(len(SAME)), SAME * -1.0])
def test_degenerate_scores_give_a_finite_rising_map(scores):
    mapped = fit_calibration({Level(0, 1): trials(scores)}).apply(np.array([-1, 0, 1.0]), Level(0, 1))
    assert np.isfinite(mapped).all()
    assert np.all(np.diff(mapped) > 0)


def test_class_probabilities_follow_bayes_rule():
    factors = np.log([[6.0, 2.0]])
    assert_allclose(class_probabilities(factors, 1.0), [[0.6, 0.2, 0.2]])
    assert_allclose(class_probabilities(factors, np.inf), [[0.75, 0.25, 0]])
    assert_allclose(class_probabilities(factors, np.array([0.5, 3])), [[0.3, 0.6, 0.1]])


def test_folds_cover_every_class_once_and_mix_a_few_groups():
    classes = [f"{group}/{number}" for group in "ab" for number in range(20)]
    folds = held_out_classes(group_numbers(classes), CalibrationSettings(folds=4), 0)
    assert sorted(np.concatenate(folds)) == list(range(40))
    assert all(3 <= np.sum(fold < 20) <= 7 for fold in folds)
