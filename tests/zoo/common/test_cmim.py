import numpy as np
import pytest
from scipy.special import xlogy

from oneshot_jax.runtime.kernels import kernel
from oneshot_jax.signals import Bits
from oneshot_zoo.common import cmim
from oneshot_zoo.common.bit_classifier import Problem, solve
from oneshot_zoo.common.bit_matrices import as_words, repack
from oneshot_zoo.common.entropy import n_log2_n


@kernel
def select(positive, negative, sizes, *, count):
    return cmim.select(cmim.Side(repack(positive), sizes[0]), cmim.Side(repack(negative), sizes[1]), count)


def picks_of(bits, label, count):
    sides = [as_words(Bits.pack(bits[side]).packed) for side in (label, ~label)]
    picks, pruned_right = select(*sides, (label.sum(), (~label).sum()), count=count)
    return np.asarray(picks), bool(pruned_right)


def information(bits, label, given):
    """n I(Y; X | Z) in bits, from the definition, in float64."""
    total = 0.0
    for cell in (given, ~given):
        ones = np.stack([bits[cell & side].sum(0) for side in (label, ~label)])
        joint = np.stack([ones, np.array([[(cell & label).sum()], [(cell & ~label).sum()]]) - ones]).astype(float)
        total += (xlogy(joint, joint * cell.sum()) - xlogy(joint, joint.sum(0) * joint.sum(1)[:, None])).sum((0, 1))
    return total / np.log(2)


def assert_greedy(bits, label, picks):
    score = information(bits, label, np.ones(len(label), bool))
    for pick in picks:
        assert score[pick] >= score.max() - 1e-3
        score = np.minimum(score, information(bits, label, bits[:, pick]))
        score[pick] = -np.inf


def noisy_copies(rng, label, count):
    return label[:, None] ^ (rng.random((len(label), count)) < rng.uniform(0.25, 0.5, count))


LABEL = np.arange(150) < 70


def test_n_log2_n_is_accurate_to_float32():
    counts = np.arange(20_000)
    np.testing.assert_allclose(n_log2_n(counts), xlogy(counts, counts) / np.log(2), rtol=3e-7)


def test_picks_match_brute_force_when_pruning_guesses_right():
    bits = noisy_copies(np.random.default_rng(0), LABEL, 4096)
    picks, pruned_right = picks_of(bits, LABEL, 256)
    assert pruned_right
    assert_greedy(bits, LABEL, picks)


def test_picks_match_brute_force_when_pruning_guesses_wrong():
    # Copies of a few strong features crowd out the weak ones, and are worthless once one of each is picked.
    rng = np.random.default_rng(1)
    strong = LABEL[:, None] ^ (rng.random((150, 100)) < 0.25)
    bits = np.hstack([rng.random((150, 596)) < 0.5, np.tile(strong, 35)])
    picks, pruned_right = picks_of(bits, LABEL, 256)
    assert not pruned_right
    assert_greedy(bits, LABEL, picks)


def test_ties_go_to_the_lowest_index_and_nothing_is_picked_twice():
    bits = np.zeros((150, 4096), bool)
    bits[:, [700, 40, 3000]] = LABEL[:, None]
    assert picks_of(bits, LABEL, 256)[0].tolist() == [40, *range(40), *range(41, 256)]


@pytest.mark.parametrize("seed", range(3))
def test_perceptron_is_the_sequential_algorithm(seed):
    rng = np.random.default_rng(seed)
    bits = noisy_copies(rng, LABEL, 96)
    problem = Problem.of(Bits.pack(bits[LABEL]), Bits.pack(bits[~LABEL]), (70, 80), rng)
    weights, bias, responses = kernel(solve)(problem, features=96, selected=96)
    inputs, signs, expected = np.c_[2.0 * bits - 1, np.ones(150)], 2 * LABEL - 1, np.zeros(97)
    while (signs * (inputs @ expected) <= 0).any():
        for row in np.argsort(problem.turn[problem.label != 0]):
            expected += signs[row] * inputs[row] * (signs[row] * (inputs[row] @ expected) <= 0)
    np.testing.assert_array_equal(bits @ np.asarray(weights) + bias, inputs @ expected)
    np.testing.assert_array_equal(responses[problem.label != 0], inputs @ expected)
