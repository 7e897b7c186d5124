import json

import numpy as np
import pytest
from helpers import CHOPPING

import oneshot_jax as oneshot
from oneshot_jax.inference.sampling import convergence
from oneshot_jax.inference.summary import Summary
from oneshot_jax.report.reports import comparison_report
from oneshot_jax.workflow.agreement import agreement, pareto_k

NOISE = np.random.default_rng(0).normal(size=(2, 4, 2000, 3))


def test_chains_in_different_modes_are_flagged():
    assert convergence({"x": NOISE[0]}).converged
    assert not convergence({"x": NOISE[0] + np.array([0, 0, 0, 3])[:, None, None]}).converged
    assert not convergence({"x": 1e-11 * (NOISE[0] + np.arange(4)[:, None, None])}).converged
    assert not convergence({"x": np.arange(4.0)[:, None] + np.zeros((4, 500))}).converged


def test_agreement_measures_a_known_shift_and_shrinkage():
    block = agreement(Summary("", {"x": 1 + NOISE[0]}), Summary("", {"x": 2 * NOISE[1]}), [])["blocks"]["x"]
    assert block["mean_gap"] == pytest.approx(0.5, abs=0.03)
    assert block["spread_ratio"] == pytest.approx(0.5, abs=0.02)
    assert block["coverage"] == pytest.approx(0.533, abs=0.02)


def test_k_hat_is_high_only_for_an_approximation_that_is_too_narrow():
    x = NOISE[0, ..., 0].ravel()
    assert pareto_k(x**2 / 2 * (1 - 1 / 25)) > 0.7
    assert pareto_k(x**2 / 2 * (1 - 2)) < 0.3


def test_vbem_agrees_with_the_reference_on_planted_data(cli, tmp_path):
    status, out, _ = cli("compare", "compare-synthetic", "--json", "--report", tmp_path / "page.html")
    found = json.loads(out)
    assert status == 0
    assert found["reference"]["converged"]
    assert found["reference"]["max_r_hat"] < 1.01
    assert found["reference"]["min_ess"] > 400
    assert max(block["mean_gap"] for block in found["agreement"]["blocks"].values()) < 0.15
    assert abs(found["agreement"]["log_evidence_gap"]) < 1
    assert found["verdict"] in (tmp_path / "page.html").read_text().replace("&#39;", "'")


def test_a_run_that_has_not_mixed_gives_no_verdict(tmp_path):
    result = oneshot.compare("compare-synthetic", changes={"compare.max_seconds": 1e-3})
    assert not result.as_json()["reference"]["converged"]
    assert result.as_json()["verdict"] is None
    assert result.agreement == {}
    comparison_report(result, tmp_path / "page.html")
    assert "did not converge" in (tmp_path / "page.html").read_text()


def test_choppings_closed_form_agrees_with_its_graph(symbols):
    result = oneshot.compare(CHOPPING, symbols, changes={"compare.shots": 1})
    assert result.agreement["log_bayes_factors"]["mean_gap"] < 1e-3
    assert result.agreement["blocks"]["label"]["mean_gap"] < 0.05
    assert result.reference.summary.to_arviz().posterior["label"].shape == (4, 1000, 64)


def test_a_prior_that_is_not_conjugate_is_refused_by_vbem():
    with pytest.raises(oneshot.OneshotError, match=r"VBEM needs a conjugate prior.*'svi' or 'nuts'"):
        oneshot.fit("compare-synthetic", changes={"prior.kind": "lkj"})


def test_svi_is_set_beside_nuts_for_such_a_prior():
    result = oneshot.compare("compare-synthetic", changes={"prior.kind": "lkj", "compare.shots": 8})
    assert (result.candidate.summary.method, result.reference.summary.method) == ("SVI", "NUTS")
    assert result.reference.summary.convergence.converged
    assert result.agreement["blocks"]["shape_mean"]["mean_gap"] < 0.5
