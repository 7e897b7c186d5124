import json

import numpy as np
from example_programs import CORRELATED, classes, config, correlated, labelled, normal

import oneshot_jax as oneshot
from oneshot_jax.report.reports import check_report


def passed(result):
    return [result.as_json()[name]["passed"] for name in ("predictive", "simulation", "sensitivity")]


def test_a_right_model_passes(tmp_path):
    result = oneshot.check(config(normal), labelled(classes(2)))
    assert passed(result) == [True, True, True]
    check_report(result, tmp_path / "page.html")
    assert "Simulation-based calibration" in (tmp_path / "page.html").read_text()
    json.dumps(result.as_json(), allow_nan=False)


def test_normal_noise_on_heavy_tails_fails_the_predictive_check():
    result = oneshot.check(config(normal), labelled(classes(2, lambda rng, shape: 0.3 * rng.standard_t(3, shape))))
    assert passed(result) == [False, True, True]
    assert "heavier tails" in result.predictive["message"]


def test_a_prior_far_from_the_data_is_named_as_a_conflict():
    result = oneshot.check(config(normal), labelled(classes(2) + 4))
    assert passed(result)[1:] == [True, False]
    assert result.sensitivity["sites"][0]["diagnosis"] == "prior-data conflict"


def test_mean_field_svi_on_a_correlated_posterior_fails_the_simulations():
    vectors = classes(2, lambda rng, shape: rng.multivariate_normal(np.zeros(2), CORRELATED, shape[:2]))
    result = oneshot.check(
        config(correlated, inference={"kind": "svi", "guide": "diagonal"}),
        labelled(vectors),
        changes={"compare.shots": 1},
    )
    assert passed(result)[1] is False
    assert "too narrow for 'mean'" in result.simulation["message"]
