import numpy as np
import pytest

from oneshot_jax.inference.chains import convergence
from oneshot_jax.inference.method import LogEvidence
from oneshot_jax.workflow import agreement

NOISE = np.random.default_rng(0).normal(size=(2, 4, 1000, 30))
SIDES = np.where(np.random.default_rng(1).random(NOISE.shape) < 0.15, 3, 0)
ONE = np.arange(30) == 17


def holds(candidate, reference=NOISE[1]):
    return agreement.on_parameters(agreement.gaps({"x": candidate}, {"x": reference}, (np.inf, np.inf)), str).holds


def test_chains_in_different_modes_are_flagged():
    noise = NOISE[0, ..., :2]
    assert convergence({"x": noise}).converged
    assert convergence({"x": noise, "y": noise + np.array([0, 0, 0, 3])[:, None, None]}).worst_site == "y"
    assert not convergence({"x": 1e-11 * (noise + np.arange(4)[:, None, None])}).converged
    assert not convergence({"x": np.arange(4.0)[:, None] + np.zeros((4, 500))}).converged


def test_exact_posteriors_pass_however_many_entries_and_whatever_their_tails():
    assert holds(NOISE[0])
    assert holds(*np.random.default_rng(0).standard_cauchy(NOISE.shape))
    assert holds(*(SIDES / 3))


@pytest.mark.parametrize(
    ("candidate", "reference"),
    [
        (NOISE[0] + 0.3 * ONE, NOISE[1]),
        (NOISE[0] * np.where(ONE, 0.77, 1), NOISE[1]),
        (NOISE[0] * np.where(ONE, 1.24, 1), NOISE[1]),
        (NOISE[0], NOISE[1] + SIDES[1] * ONE),
        (np.where(ONE, 0, NOISE[0]), NOISE[1]),
    ],
    ids=["shifted", "narrowed", "widened", "a mode dropped", "a point"],
)
def test_a_fault_in_one_entry_of_thirty_is_caught(candidate, reference):
    assert holds(candidate, reference) is False


def test_figures_measure_a_known_shift_and_shrinkage():
    block = agreement.block_figures(1 + NOISE[0], 2 * NOISE[1])
    assert block["mean_gap"] == pytest.approx(0.5, abs=0.03)
    assert block["spread_ratio"] == pytest.approx(0.5, abs=0.02)
    assert block["coverage"] == pytest.approx(0.533, abs=0.02)


def test_k_hat_is_high_only_for_an_approximation_that_is_too_narrow():
    x = NOISE[0, ..., :2].ravel()
    assert agreement.pareto_k(x**2 / 2 * (1 - 1 / 25)) > 0.7
    assert agreement.pareto_k(x**2 / 2 * (1 - 2)) < 0.3
    assert agreement.pareto_k(np.repeat([0.0, 1.0], [1900, 100])) in (0.0, None)


def test_a_gap_in_evidence_is_judged_by_its_error():
    answers = [
        agreement.on_evidence(LogEvidence(-gap, error), LogEvidence(0, 0)).holds
        for gap, error in [(0.3, 0.01), (1, 0.01), (1, 2)]
    ]
    assert answers == [True, False, None]
