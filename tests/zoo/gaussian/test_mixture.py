import numpy as np
from example_programs import classes, labelled
from helpers import factors

import oneshot_jax as oneshot
from oneshot_jax.testing import check_contract

CONFIG = {"features": {"kind": "vectors"}, "model": {"kind": "mixture"}, "calibration": {"folds": 0}}
VECTORS = classes(6, lambda rng, shape: 0.2 * rng.normal(size=shape), each=8)


def test_it_keeps_the_contract():
    check_contract(CONFIG, labelled(VECTORS))


def test_a_class_of_two_looks_is_not_their_average():
    fitted, (first, second) = oneshot.fit(CONFIG, labelled(VECTORS[2:])), VECTORS[:2]
    taught = fitted.learn("both", np.r_[first[:3], second[:3]])
    own, other, between = factors(taught, [first[5], second[5], (first[5] + second[5]) / 2])[:, 0]
    assert min(own, other) > 3 > 0 > between


def test_its_own_prior_restated_for_a_site_gives_the_same_scores():
    vectors, config = VECTORS[..., :2], CONFIG | {"model": {"kind": "mixture", "looks": 2}}
    restated = {"prior.sites.mixing": {"distribution": "Dirichlet", "concentration": [0.1, 0.1]}}
    exact, integrated = (
        factors(
            oneshot.fit(config, labelled(vectors[1:]), changes=changes).learn("it", vectors[0, 0]), vectors[0, 1:]
        )
        for changes in ({"inference.kind": "exact"}, restated)
    )
    # One mode too many or too few is 0.69 nats. What is left comes from the weights' very long tails.
    assert np.abs(exact - integrated).max() < 0.5
