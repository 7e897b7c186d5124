import numpy as np
from scipy.special import logsumexp, softmax

from oneshot_jax.inference.normalisers import by_recapture, by_stepping_stones

LOG_JOINTS = np.random.default_rng(0).normal(0, 2, 50_000)


def drawn(power, rng, size):
    return rng.choice(len(LOG_JOINTS), size, p=softmax(power * LOG_JOINTS))


def test_both_estimates_give_the_sum_within_their_errors():
    rng, powers = np.random.default_rng(1), np.linspace(0, 1, 6) ** np.arange(1, 3, 0.5)[:, None]
    states = np.stack([np.stack([drawn(power, rng, 1000) for power in ladder], 1) for ladder in powers])
    for estimate in (
        by_stepping_stones(LOG_JOINTS[states], powers, np.log(len(LOG_JOINTS))),
        by_recapture(states[..., -1:], LOG_JOINTS[states[..., -1]]),
    ):
        assert abs(estimate.value - logsumexp(LOG_JOINTS)) < 3 * estimate.error < 0.2


def test_chains_that_never_meet_give_no_estimate():
    assert by_recapture(np.arange(4000).reshape(4, 1000, 1), np.zeros((4, 1000))) is None
